#include "renderer.h"
#include <algorithm>

namespace {
constexpr int WIDTH = 160, HEIGHT = 120, PORTRAIT_SIDE = 512;

GLuint build_program(const std::string &colour) {
    const std::string sources[] = {
        "varying vec2 at; void main() { at = gl_Vertex.xy; gl_Position = gl_Vertex; }",
        "varying vec2 at; void main() { vec4 c = vec4(at, 0.5, 0.1); " + colour + " gl_FragColor = c; }"};
    const GLuint program = glCreateProgram();
    for (int stage = 0; stage < 2; stage++) {
        const GLuint shader = glCreateShader(stage ? GL_FRAGMENT_SHADER : GL_VERTEX_SHADER);
        const char *text = sources[stage].c_str();
        glShaderSource(shader, 1, &text, nullptr);
        glCompileShader(shader);
        glAttachShader(program, shader);
        glDeleteShader(shader);
    }
    glLinkProgram(program);
    GLint is_linked = 0;
    glGetProgramiv(program, GL_LINK_STATUS, &is_linked);
    require(is_linked, "glLinkProgram");
    return program;
}

// No cache has seen it.
std::string new_shading(int steps) {
    static Random random(static_cast<uint32_t>(Clock::now().time_since_epoch().count()));
    std::string text;
    for (int step = 0; step < steps; step++)
        text += "c = fract(c.yzwx * c + " + std::to_string(random.between(1, 999999) / 1e6) + ");";
    return text;
}

void draw_quad(GLuint program, float size) {
    const Vec2 corners[] = {{-size, -size}, {size, -size}, {-size, size}, {size, size}};
    glUseProgram(program);
    glVertexPointer(2, GL_FLOAT, 0, corners);
    glDrawArrays(GL_TRIANGLE_STRIP, 0, 4);
}
} // namespace

Renderer::Renderer() : portrait(PORTRAIT_SIDE * PORTRAIT_SIDE * 3, 128) {
    XInitThreads();
    display = XOpenDisplay(nullptr);
    require(display, "XOpenDisplay");
    int wanted[] = {GLX_RGBA, GLX_DOUBLEBUFFER, GLX_RED_SIZE, 8, None};
    XVisualInfo *visual = glXChooseVisual(display, DefaultScreen(display), wanted);
    require(visual, "glXChooseVisual");
    XSetWindowAttributes attributes{};
    attributes.colormap = XCreateColormap(display, DefaultRootWindow(display), visual->visual, AllocNone);
    window = XCreateWindow(display, DefaultRootWindow(display), 0, 0, WIDTH, HEIGHT, 0, visual->depth, InputOutput,
                           visual->visual, CWColormap | CWBorderPixel, &attributes);
    XMapWindow(display, window);
    require(glXMakeCurrent(display, window, glXCreateContext(display, visual, nullptr, True)), "glXMakeCurrent");

    glEnableClientState(GL_VERTEX_ARRAY);
    glEnable(GL_BLEND);
    glBlendFunc(GL_SRC_ALPHA, GL_ONE_MINUS_SRC_ALPHA);
    glGenTextures(1, &atlas);
    flat = build_program("c.a = 1.0;");
    fog = build_program("for (int i = 0; i < 100; i++) c = fract(c.yzwx * c + at.xyxy);");
}

void Renderer::draw_army(const std::vector<Soldier> &soldiers) {
    points.clear();
    for (const auto &soldier : soldiers) points.push_back(soldier.bones.back() * (1.0f / 32) - Vec2{1, 1});
    std::sort(points.begin(), points.end(), [](Vec2 a, Vec2 b) { return a.y > b.y; });
    glClear(GL_COLOR_BUFFER_BIT);
    draw_quad(flat, 0.2f);
    glVertexPointer(2, GL_FLOAT, 0, points.data());
    glDrawArrays(GL_POINTS, 0, points.size());
}

void Renderer::present() {
    minimap_age++;
    glXSwapBuffers(display, window);
}

void Renderer::compile_materials(int count) {
    for (int material = 0; material < count; material++) glDeleteProgram(build_program(new_shading(30)));
}

void Renderer::link_effects(int count) {
    std::generate_n(std::back_inserter(effects), count, [] { return build_program(new_shading(2)); });
}

void Renderer::ignite(int count) {
    first_burning = end_burning;
    end_burning += count;
    require(end_burning <= effects.size(), "finding a new effect");
}

void Renderer::draw_effects() {
    for (size_t effect = first_burning; effect < end_burning; effect++) draw_quad(effects[effect], 0.1f);
}

void Renderer::upload_portraits(int count) {
    glBindTexture(GL_TEXTURE_2D, atlas);
    for (int index = 0; index < count; index++)
        glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA8, PORTRAIT_SIDE, PORTRAIT_SIDE - index % 2, 0, GL_RGB,
                     GL_UNSIGNED_BYTE, portrait.data());
}

void Renderer::draw_fog_layers(int layers) {
    for (int layer = 0; layer < layers; layer++) draw_quad(fog, 1);
}

void Renderer::refresh_minimap(int layers) {
    draw_fog_layers(layers);
    glFinish();
    minimap_age = 0;
}
