//! The window: OpenGL, a draw for each sprite, and the keys.

use std::cell::RefCell;
use std::rc::Rc;

use font8x8::legacy::BASIC_LEGACY;
use miniquad::*;
use pacegate_recorder::{Category, Span, name, span, upload};

use crate::Options;
use crate::game::Game;
use crate::scene::{GROUND_SIDE, REGIONS, Sprite};
use crate::world::Keys;

const SIZE: [u16; 2] = [640, 360];
const TEXT_SIZE: [u16; 2] = [512, 20];
const ARROWS: [KeyCode; 4] = [KeyCode::Left, KeyCode::Right, KeyCode::Up, KeyCode::Down];
const WHITE: [f32; 4] = [1.0; 4];
const VERTEX_SHADER: &str = "#version 100
    attribute vec2 corner;
    uniform vec4 place;
    varying mediump vec2 uv;
    void main() { uv = vec2(0.5, -0.5) * corner + 0.5; gl_Position = vec4(place.xy + corner * place.zw, 0, 1); }";
const FRAGMENT_SHADER: &str = "#version 100
    uniform lowp vec4 colour;
    uniform sampler2D image;
    varying mediump vec2 uv;
    void main() { gl_FragColor = texture2D(image, uv) * colour; }";

type Outcome = Rc<RefCell<Result<u8, String>>>;

struct Window {
    /// Nothing once it is over.
    game: Option<Game>,
    outcome: Outcome,
    gpu: Box<dyn RenderingBackend>,
    pipeline: Pipeline,
    bindings: Bindings,
    plain: TextureId,
    text: TextureId,
    grounds: [TextureId; REGIONS],
    keys: Keys,
    shows_overlay: bool,
    /// A driver compiles shaders at their first draw, which must not be in play.
    has_drawn: bool,
    /// The swap happens between two calls of `draw`.
    presenting: Option<Span>,
}

/// Returns the exit code.
pub fn play(options: Options) -> Result<u8, String> {
    if cfg!(target_os = "linux") && std::env::var_os("DISPLAY").is_none_or(|display| display.is_empty()) {
        return Err("DISPLAY is not set; use xvfb-run, or pass --headless".to_owned());
    }
    let [window_width, window_height] = SIZE.map(i32::from);
    let outcome = Rc::new(RefCell::new(Ok(0)));
    let shared = outcome.clone();
    let settings = conf::Conf {
        window_title: "Forest walk".to_owned(),
        window_width,
        window_height,
        ..Default::default()
    };
    miniquad::start(settings, move || Box::new(Window::open(options, shared)));
    outcome.replace(Ok(0))
}

impl Window {
    fn open(options: Options, outcome: Outcome) -> Self {
        let mut gpu = window::new_rendering_backend();
        let game = Game::load(options, &gpu.info().gl_version_string)
            .inspect_err(|problem| *outcome.borrow_mut() = Err(problem.clone()));
        let corners: [f32; 8] = [-1.0, -1.0, 1.0, -1.0, 1.0, 1.0, -1.0, 1.0];
        let corners =
            gpu.new_buffer(BufferType::VertexBuffer, BufferUsage::Immutable, BufferSource::slice(&corners));
        let index_buffer = gpu.new_buffer(
            BufferType::IndexBuffer,
            BufferUsage::Immutable,
            BufferSource::slice(&[0u16, 1, 2, 0, 2, 3]),
        );
        let uniforms = ["place", "colour"].map(|name| UniformDesc::new(name, UniformType::Float4)).to_vec();
        let meta = ShaderMeta { uniforms: UniformBlockLayout { uniforms }, images: vec!["image".to_owned()] };
        let shader = gpu
            .new_shader(ShaderSource::Glsl { vertex: VERTEX_SHADER, fragment: FRAGMENT_SHADER }, meta)
            .expect("the shaders are valid");
        let attributes = [VertexAttribute::new("corner", VertexFormat::Float2)];
        let pipeline =
            gpu.new_pipeline(&[BufferLayout::default()], &attributes, shader, PipelineParams::default());
        let plain = gpu.new_texture_from_rgba8(1, 1, &[255; 4]);
        let text = gpu.new_texture_from_rgba8(TEXT_SIZE[0], TEXT_SIZE[1], &lettering(["", ""]));
        let bindings = Bindings { vertex_buffers: vec![corners], index_buffer, images: vec![plain] };
        let grounds = [plain; REGIONS];
        Self {
            game: game.ok(),
            outcome,
            gpu,
            pipeline,
            bindings,
            plain,
            text,
            grounds,
            keys: 0,
            shows_overlay: false,
            has_drawn: false,
            presenting: None,
        }
    }

    fn submit(&mut self, game: &mut Game) {
        let _span = span!("submit draws", Category::Render);
        for (region, pixels) in game.scene.new_grounds.drain(..) {
            self.grounds[region] =
                self.gpu.new_texture_from_rgba8(GROUND_SIDE as u16, GROUND_SIDE as u16, &pixels);
        }
        self.gpu.begin_default_pass(PassAction::Nothing);
        self.gpu.apply_pipeline(&self.pipeline);
        self.draw_with(
            self.grounds[game.scene.region],
            &[Sprite { place: [0.0, 0.0, 1.0, 1.0], colour: WHITE }],
        );
        self.draw_with(self.plain, &game.scene.sprites);
        if let Some(pixels) = game.recorder.overlay().map(lettering) {
            self.gpu.texture_update(self.text, &pixels);
            upload(name!("texture"), pixels.len() as u64);
            let [width, height] = [0, 1].map(|axis| f32::from(TEXT_SIZE[axis]) / f32::from(SIZE[axis]));
            self.draw_with(
                self.text,
                &[Sprite { place: [width - 1.0, 1.0 - height, width, height], colour: WHITE }],
            );
        }
        self.gpu.end_render_pass();
        self.gpu.commit_frame();
    }

    fn draw_with(&mut self, image: TextureId, sprites: &[Sprite]) {
        self.bindings.images[0] = image;
        self.gpu.apply_bindings(&self.bindings);
        for sprite in sprites {
            self.gpu.apply_uniforms(UniformsSource::table(sprite));
            self.gpu.draw(0, 6, 1);
        }
        upload(name!("uniforms"), size_of_val(sprites) as u64);
    }

    fn close(&mut self) {
        self.game.take().into_iter().for_each(|game| *self.outcome.borrow_mut() = Ok(game.finish()));
        window::order_quit();
    }
}

impl EventHandler for Window {
    fn update(&mut self) {}

    fn draw(&mut self) {
        self.presenting = None;
        let is_first = !std::mem::replace(&mut self.has_drawn, true);
        if let Some(mut game) = self.game.take_if(|_| is_first) {
            game.scene.sprites.push(Sprite { place: [0.0, 0.0, 0.02, 0.02], colour: WHITE });
            self.submit(&mut game);
            self.game = Some(game);
            return;
        }
        let goes_on = self.game.as_mut().is_some_and(|game| game.advance(self.keys).is_some());
        let Some(mut game) = self.game.take_if(|_| goes_on) else { return self.close() };
        self.submit(&mut game);
        self.game = Some(game);
        self.presenting = Some(span!("present", Category::Render));
    }

    fn key_down_event(&mut self, key: KeyCode, _: KeyMods, _: bool) {
        self.keys |= bit_of(key);
        self.shows_overlay ^= key == KeyCode::F3;
        match (key, &self.game) {
            (KeyCode::F3, Some(game)) => game.recorder.show_overlay(self.shows_overlay),
            (KeyCode::F8, _) => pacegate_recorder::record_for_player(),
            (KeyCode::F9, Some(game)) => game.recorder.capture_now(),
            (KeyCode::Escape, _) => self.close(),
            _ => {}
        }
    }

    fn key_up_event(&mut self, key: KeyCode, _: KeyMods) {
        self.keys &= !bit_of(key);
    }

    fn quit_requested_event(&mut self) {
        self.close();
    }
}

fn bit_of(key: KeyCode) -> Keys {
    ARROWS.iter().position(|&arrow| arrow == key).map_or(0, |bit| 1 << bit)
}

/// White on black, in rows of ten pixels.
fn lettering(lines: [&str; 2]) -> Vec<u8> {
    let [width, height] = TEXT_SIZE.map(usize::from);
    let is_lit = |x: usize, y: usize| {
        let rows = BASIC_LEGACY.get(usize::from(*lines[y / 10].as_bytes().get(x / 8)?))?;
        Some(rows.get((y % 10).checked_sub(1)?)? & 1 << (x % 8) != 0)
    };
    (0..width * height)
        .flat_map(
            |index| {
                if is_lit(index % width, index / width) == Some(true) { [255; 4] } else { [0, 0, 0, 255] }
            },
        )
        .collect()
}
