//! Draws the orchard in a small window, with OpenGL.

use std::ffi::{CString, c_char, c_ulong, c_void};
use std::ops::Range;
use std::ptr::null;
use std::time::UNIX_EPOCH;

use crate::common::{Point, Random};

type Pointer = *const c_void;

const LEAF_SIDE: i32 = 512;
const GLX_RGBA: i32 = 4;
const GLX_DOUBLEBUFFER: i32 = 5;
const POINTS: u32 = 0;
const TRIANGLE_STRIP: u32 = 5;
const SRC_ALPHA: u32 = 0x302;
const ONE_MINUS_SRC_ALPHA: u32 = 0x303;
const BLEND: u32 = 0xbe2;
const TEXTURE_2D: u32 = 0xde1;
const UNSIGNED_BYTE: u32 = 0x1401;
const FLOAT: u32 = 0x1406;
const RGBA: u32 = 0x1908;
const COLOR_BUFFER_BIT: u32 = 0x4000;
const VERTEX_ARRAY: u32 = 0x8074;
const FRAGMENT_SHADER: u32 = 0x8b30;
const VERTEX_SHADER: u32 = 0x8b31;
const LINK_STATUS: u32 = 0x8b82;

#[link(name = "X11")]
unsafe extern "C" {
    safe fn XInitThreads() -> i32;
    fn XOpenDisplay(name: *const c_char) -> Pointer;
    fn XDefaultRootWindow(display: Pointer) -> c_ulong;
    fn XCreateSimpleWindow(
        display: Pointer,
        parent: c_ulong,
        x: i32,
        y: i32,
        width: u32,
        height: u32,
        border_width: u32,
        border: c_ulong,
        background: c_ulong,
    ) -> c_ulong;
    fn XMapWindow(display: Pointer, window: c_ulong) -> i32;
}

#[link(name = "GL")]
unsafe extern "C" {
    fn glXChooseVisual(display: Pointer, screen: i32, wanted: *const i32) -> Pointer;
    fn glXCreateContext(display: Pointer, visual: Pointer, shared: Pointer, is_direct: i32) -> Pointer;
    fn glXMakeCurrent(display: Pointer, window: c_ulong, context: Pointer) -> i32;
    fn glXSwapBuffers(display: Pointer, window: c_ulong);
    safe fn glClear(buffers: u32);
    safe fn glEnable(what: u32);
    safe fn glEnableClientState(what: u32);
    safe fn glBlendFunc(source: u32, target: u32);
    safe fn glCreateProgram() -> u32;
    safe fn glCreateShader(stage: u32) -> u32;
    fn glShaderSource(shader: u32, count: i32, texts: *const *const c_char, lengths: *const i32);
    safe fn glCompileShader(shader: u32);
    safe fn glAttachShader(program: u32, shader: u32);
    safe fn glDeleteShader(shader: u32);
    safe fn glLinkProgram(program: u32);
    fn glGetProgramiv(program: u32, what: u32, value: &mut i32);
    safe fn glUseProgram(program: u32);
    safe fn glDeleteProgram(program: u32);
    fn glVertexPointer(size: i32, kind: u32, stride: i32, vertices: *const Point);
    fn glDrawArrays(mode: u32, first: i32, count: i32);
    fn glTexImage2D(
        target: u32,
        level: i32,
        stored: u32,
        width: i32,
        height: i32,
        border: i32,
        format: u32,
        kind: u32,
        pixels: *const f32,
    );
    fn glTexSubImage2D(
        target: u32,
        level: i32,
        x: i32,
        y: i32,
        width: i32,
        height: i32,
        format: u32,
        kind: u32,
        pixels: *const f32,
    );
    fn glReadPixels(x: i32, y: i32, width: i32, height: i32, format: u32, kind: u32, pixels: &mut [u8; 4]);
}

pub struct Painter {
    display: Pointer,
    window: c_ulong,
    plain: u32,
    haze: u32,
    blossoms: Vec<u32>,
    in_bloom: Range<usize>,
    leaves: Vec<f32>,
    brightness: f32,
    /// It differs in each run, so that no cache has seen a style.
    styles: Random,
}

impl Painter {
    pub fn open() -> Self {
        XInitThreads();
        // SAFETY: each handle is checked before it is used, and the list of attributes ends with 0.
        let (display, window) = unsafe {
            let display = XOpenDisplay(null());
            assert!(!display.is_null(), "there is no display");
            let visual = glXChooseVisual(display, 0, [GLX_RGBA, GLX_DOUBLEBUFFER, 0].as_ptr());
            assert!(!visual.is_null(), "there is no visual");
            let window = XCreateSimpleWindow(display, XDefaultRootWindow(display), 0, 0, 160, 120, 0, 0, 0);
            XMapWindow(display, window);
            assert_ne!(glXMakeCurrent(display, window, glXCreateContext(display, visual, null(), 1)), 0);
            glTexImage2D(TEXTURE_2D, 0, RGBA, LEAF_SIDE, LEAF_SIDE, 0, RGBA, FLOAT, null());
            (display, window)
        };
        glEnableClientState(VERTEX_ARRAY);
        glEnable(BLEND);
        glBlendFunc(SRC_ALPHA, ONE_MINUS_SRC_ALPHA);
        Self {
            display,
            window,
            plain: link("c.a = 1.0;"),
            haze: link("for (int i = 0; i < 100; i++) c = fract(c.wxyz * c + at.yxyx);"),
            blossoms: Vec::new(),
            in_bloom: 0..0,
            leaves: vec![0.5; (LEAF_SIDE * LEAF_SIDE * 4) as usize],
            brightness: 0.0,
            styles: Random::new(UNIX_EPOCH.elapsed().unwrap().subsec_nanos()),
        }
    }

    pub fn paint(&self, bees: &[Point]) {
        glClear(COLOR_BUFFER_BIT);
        draw(self.plain, TRIANGLE_STRIP, &square(0.2));
        draw(self.plain, POINTS, bees);
    }

    pub fn present(&self) {
        // SAFETY: neither is ever closed.
        unsafe { glXSwapBuffers(self.display, self.window) }
    }

    pub fn reload_styles(&mut self, count: usize) {
        for _ in 0..count {
            glDeleteProgram(link(&self.new_style(30)));
        }
    }

    /// The driver finishes compiling a blossom when it is first drawn.
    pub fn link_blossoms(&mut self, count: usize) {
        self.blossoms = (0..count).map(|_| link(&self.new_style(2))).collect();
    }

    pub fn bloom(&mut self, count: usize) {
        self.in_bloom = self.in_bloom.end..self.in_bloom.end + count;
    }

    pub fn paint_blossoms(&self) {
        for blossom in &self.blossoms[self.in_bloom.clone()] {
            draw(*blossom, TRIANGLE_STRIP, &square(0.1));
        }
    }

    pub fn stream_leaves(&self, count: usize) {
        for _ in 0..count {
            // SAFETY: `leaves` has four numbers for each pixel.
            unsafe {
                glTexSubImage2D(TEXTURE_2D, 0, 0, 0, LEAF_SIDE, LEAF_SIDE, RGBA, FLOAT, self.leaves.as_ptr())
            }
        }
    }

    pub fn measure_exposure(&mut self, layers: usize) {
        (0..layers).for_each(|_| draw(self.haze, TRIANGLE_STRIP, &square(1.0)));
        let mut pixel = [0; 4];
        // SAFETY: one pixel has four bytes.
        unsafe { glReadPixels(80, 60, 1, 1, RGBA, UNSIGNED_BYTE, &mut pixel) };
        self.brightness = self.brightness.midpoint(f32::from(pixel[1]));
    }

    fn new_style(&mut self, steps: usize) -> String {
        (0..steps)
            .map(|_| format!("c = fract(c.wxyz * c + 0.{});", self.styles.between(1, 999_999)))
            .collect()
    }
}

fn link(colour: &str) -> u32 {
    let vertex = "void main() { at = gl_Vertex.xy; gl_Position = gl_Vertex; }".to_owned();
    let fragment = format!("void main() {{ vec4 c = vec4(at, 0.5, 0.1); {colour} gl_FragColor = c; }}");
    let program = glCreateProgram();
    for (stage, text) in [(VERTEX_SHADER, vertex), (FRAGMENT_SHADER, fragment)] {
        let (shader, text) =
            (glCreateShader(stage), CString::new(format!("varying vec2 at; {text}")).unwrap());
        // SAFETY: there is one text, and it ends with 0.
        unsafe { glShaderSource(shader, 1, &text.as_ptr(), null()) };
        glCompileShader(shader);
        glAttachShader(program, shader);
        glDeleteShader(shader);
    }
    glLinkProgram(program);
    let mut is_linked = 0;
    // SAFETY: the status is one number.
    unsafe { glGetProgramiv(program, LINK_STATUS, &mut is_linked) };
    assert_ne!(is_linked, 0);
    program
}

fn square(size: f32) -> [Point; 4] {
    [[-size, -size], [size, -size], [-size, size], [size, size]]
}

fn draw(program: u32, mode: u32, vertices: &[Point]) {
    glUseProgram(program);
    // SAFETY: the draw reads only these vertices, and does so before it returns.
    unsafe {
        glVertexPointer(2, FLOAT, 0, vertices.as_ptr());
        glDrawArrays(mode, 0, vertices.len() as i32);
    }
}
