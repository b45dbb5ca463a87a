/* A deterministic OpenGL 4.4 game that counts its own work. Options are in game.h, variants in gl_api.h. */
#if defined(SDL)
#include "window_sdl.h"
#elif defined(EGL_PROC)
#include "window_egl.h"
#else
#include "window_glx.h"
#endif

/* A vertex is two normalised shorts, so any bytes make a valid one. */
enum { VERTICES = 256, VERTEX_BYTES = 4, TEXTURE_SIZE = 32, TEXTURE_DEPTH = 4 };
/* Texture units, as the fragment shader binds them. */
enum { COLOUR, PACKED, COMPRESSED, VOLUME };

struct view {
    struct window window;
    int width, height;
    GLuint program;
};

static const char VERTEX_SHADER[] =
    "layout(location = 0) in vec2 position;\n"
    "out vec2 uv;\n"
    "void main() {\n"
    "    uv = position * 0.5 + 0.5;\n"
    "    gl_Position = vec4(position * 1.5 + float(gl_InstanceID) * 0.1 + VARIANT * 1e-5, 0, 1);\n"
    "}\n";

static const char FRAGMENT_SHADER[] =
    "layout(binding = 0) uniform sampler2D flat_textures[3];\n"
    "layout(binding = 3) uniform sampler3D volume;\n"
    "layout(location = 0) uniform int load;\n"
    "in vec2 uv;\n"
    "out vec4 colour;\n"
    "void main() {\n"
    "    vec4 sum = texture(flat_textures[0], uv) + texture(flat_textures[1], uv)\n"
    "             + texture(flat_textures[2], uv) + texture(volume, uv.xyx);\n"
    "    for (int i = 0; i < load; i++) sum += sin(sum.yzwx) * 0.01;\n"
    "    colour = vec4(fract(sum.rgb + VARIANT * 0.013), 0.5);\n"
    "}\n";

static void attach_shader(GLuint program, GLenum stage, const char *body, int variant) {
    char head[64];
    snprintf(head, sizeof head, "#version 440 core\n#define VARIANT %d.0\n", variant);
    const char *source[] = {head, body};
    GLuint shader = API(glCreateShader)(stage);
    API(glShaderSource)(shader, 2, source, NULL);
    API(glCompileShader)(shader);
    counts.shader_compiles++;
    API(glAttachShader)(program, shader);
    API(glDeleteShader)(shader);
}

/* Each variant has its own source, so the driver cannot reuse an earlier one's code. */
static GLuint use_new_program(int variant) {
    GLuint program = API(glCreateProgram)();
    attach_shader(program, GL_VERTEX_SHADER, VERTEX_SHADER, variant);
    attach_shader(program, GL_FRAGMENT_SHADER, FRAGMENT_SHADER, variant);
    API(glLinkProgram)(program);
    counts.pipeline_compiles++;
    GLint linked = 0;
    API(glGetProgramiv)(program, GL_LINK_STATUS, &linked);
    require(linked, "glLinkProgram");
    API(glUseProgram)(program);
    API(glUniform1i)(0, options.gpu_load);
    return program;
}

static void count_allocation(unsigned upload_bytes) {
    counts.allocations++;
    counts.upload_bytes += upload_bytes;
}

static GLuint bind_new_buffer(GLenum target) {
    GLuint buffer = 0;
    API(glGenBuffers)(1, &buffer);
    API(glBindBuffer)(target, buffer);
    return buffer;
}

static GLuint bind_new_texture(int unit, GLenum target) {
    GLuint texture = 0;
    API(glGenTextures)(1, &texture);
    API(glActiveTexture)(GL_TEXTURE0 + unit);
    API(glBindTexture)(target, texture);
    API(glTexParameteri)(target, GL_TEXTURE_MIN_FILTER, GL_NEAREST);
    return texture;
}

static void make_buffers(void) {
    GLuint array = 0;
    API(glGenVertexArrays)(1, &array);
    API(glBindVertexArray)(array);
    const int size = VERTICES * VERTEX_BYTES;
    bind_new_buffer(GL_ARRAY_BUFFER);
    API(glBufferData)(GL_ARRAY_BUFFER, size, noise(size), GL_DYNAMIC_DRAW);
    count_allocation(size);
    API(glVertexAttribPointer)(0, 2, GL_SHORT, GL_TRUE, 0, NULL);
    API(glEnableVertexAttribArray)(0);

    /* Any byte is a valid index of one of the 256 vertices. */
    bind_new_buffer(GL_ELEMENT_ARRAY_BUFFER);
    API(glBufferStorage)(GL_ELEMENT_ARRAY_BUFFER, 12, noise(12), 0);
    count_allocation(12);

    const GLuint commands[2][4] = {{3, 1, 30, 0}, {6, 1, 60, 0}};
    bind_new_buffer(GL_DRAW_INDIRECT_BUFFER);
    API(glBufferData)(GL_DRAW_INDIRECT_BUFFER, sizeof commands, commands, GL_STATIC_DRAW);
    count_allocation(sizeof commands);
}

static void make_textures(void) {
    const int side = TEXTURE_SIZE, area = side * side;
    bind_new_texture(COLOUR, GL_TEXTURE_2D);
    API(glTexImage2D)(GL_TEXTURE_2D, 0, GL_RGBA8, side, side, 0, GL_RGBA, GL_UNSIGNED_BYTE, noise(area * 4));
    count_allocation(area * 4);
    bind_new_texture(PACKED, GL_TEXTURE_2D);
    API(glTexImage2D)(GL_TEXTURE_2D, 0, GL_RGB565, side, side, 0, GL_RGB, GL_UNSIGNED_SHORT_5_6_5,
                      noise(area * 2));
    count_allocation(area * 2);
    bind_new_texture(COMPRESSED, GL_TEXTURE_2D);
    API(glCompressedTexImage2D)(GL_TEXTURE_2D, 0, GL_COMPRESSED_RED_RGTC1, side, side, 0, area / 2,
                                noise(area / 2));
    count_allocation(area / 2);
    bind_new_texture(VOLUME, GL_TEXTURE_3D);
    API(glTexImage3D)(GL_TEXTURE_3D, 0, GL_RGB8, side, side, TEXTURE_DEPTH, 0, GL_RGB, GL_UNSIGNED_BYTE,
                      noise(area * TEXTURE_DEPTH * 3));
    count_allocation(area * TEXTURE_DEPTH * 3);
}

static struct view open_view(int width, int height) {
    struct view view = {.window = window_open(width, height), .width = width, .height = height};
    window_use(&view.window);
    API(glPixelStorei)(GL_UNPACK_ALIGNMENT, 1);
    /* Blending lets every draw show in the picture, even one that later draws cover. */
    API(glEnable)(GL_BLEND);
    API(glBlendFunc)(GL_SRC_ALPHA, GL_ONE_MINUS_SRC_ALPHA);
    make_buffers();
    make_textures();
    view.program = use_new_program(0);
    return view;
}

static void upload(int frame) {
    const int size = (3 + frame % 29) * VERTEX_BYTES;
    API(glBufferSubData)(GL_ARRAY_BUFFER, 0, size, noise(size));
    counts.upload_bytes += size;
    if (frame % 3 == 0) {
        memcpy(API(glMapBufferRange)(GL_ARRAY_BUFFER, 128, size * 2, GL_MAP_WRITE_BIT), noise(size * 2),
               size * 2);
        counts.upload_bytes += size * 2;
    } else {
        API(glMapBufferRange)(GL_ARRAY_BUFFER, 0, size, GL_MAP_READ_BIT); /* Not an upload. */
    }
    API(glUnmapBuffer)(GL_ARRAY_BUFFER);

    const int kind = frame % 4, width = 1 + frame % 13, height = 1 + frame % 7, area = width * height;
    const int bytes[] = {[COLOUR] = area * 4, [PACKED] = area * 2, [COMPRESSED] = height * 2 * 8,
                         [VOLUME] = area * 2 * 3};
    const void *pixels = noise(bytes[kind]);
    API(glActiveTexture)(GL_TEXTURE0 + kind);
    if (kind == COLOUR)
        API(glTexSubImage2D)(GL_TEXTURE_2D, 0, 8, 8, width, height, GL_RGBA, GL_UNSIGNED_BYTE, pixels);
    else if (kind == PACKED)
        API(glTexSubImage2D)(GL_TEXTURE_2D, 0, 8, 8, width, height, GL_RGB, GL_UNSIGNED_SHORT_5_6_5, pixels);
    else if (kind == COMPRESSED)
        API(glCompressedTexSubImage2D)(GL_TEXTURE_2D, 0, 8, 0, 8, height * 4, GL_COMPRESSED_RED_RGTC1,
                                       bytes[kind], pixels);
    else API(glTexSubImage3D)(GL_TEXTURE_3D, 0, 8, 8, 1, width, height, 2, GL_RGB, GL_UNSIGNED_BYTE, pixels);
    counts.upload_bytes += bytes[kind];
}

/* One allocation with no data, which therefore uploads nothing. */
static void allocate(int turn) {
    const int kind = turn % 5;
    if (kind < 2) {
        GLuint buffer = bind_new_buffer(GL_COPY_WRITE_BUFFER);
        if (kind == 0) API(glBufferData)(GL_COPY_WRITE_BUFFER, 4096, NULL, GL_STREAM_DRAW);
        else API(glBufferStorage)(GL_COPY_WRITE_BUFFER, 4096, NULL, 0);
        API(glDeleteBuffers)(1, &buffer);
    } else if (kind < 4) {
        GLuint texture = bind_new_texture(VOLUME + 1, GL_TEXTURE_2D);
        if (kind == 2) API(glTexStorage2D)(GL_TEXTURE_2D, 1, GL_RGBA8, 16, 16);
        else API(glTexImage2D)(GL_TEXTURE_2D, 0, GL_RGBA8, 16, 16, 0, GL_RGBA, GL_UNSIGNED_BYTE, NULL);
        API(glDeleteTextures)(1, &texture);
    } else {
        GLuint renderbuffer = 0;
        API(glGenRenderbuffers)(1, &renderbuffer);
        API(glBindRenderbuffer)(GL_RENDERBUFFER, renderbuffer);
        API(glRenderbufferStorage)(GL_RENDERBUFFER, GL_RGBA8, 16, 16);
        API(glDeleteRenderbuffers)(1, &renderbuffer);
    }
    count_allocation(0);
}

static void draw(int turn) {
    const GLint firsts[] = {12, 36};
    const GLsizei lengths[] = {3, 3};
    switch (turn % 8) {
    case 0: API(glDrawArrays)(GL_TRIANGLES, 0, 6); break;
    case 1: API(glDrawElements)(GL_TRIANGLES, 6, GL_UNSIGNED_BYTE, NULL); break;
    case 2: API(glDrawArraysInstanced)(GL_TRIANGLES, 6, 3, 2); break;
    case 3: API(glDrawElementsInstanced)(GL_TRIANGLES, 3, GL_UNSIGNED_BYTE, NULL, 3); break;
    case 4: API(glMultiDrawArrays)(GL_TRIANGLES, firsts, lengths, 2); break;
    case 5: API(glDrawRangeElements)(GL_TRIANGLES, 0, VERTICES - 1, 12, GL_UNSIGNED_BYTE, NULL); break;
    case 6: API(glDrawArraysIndirect)(GL_TRIANGLES, NULL); break;
    default: API(glMultiDrawArraysIndirect)(GL_TRIANGLES, NULL, 2, 0);
    }
    counts.draws++;
}

static void render(const struct view *view, int frame) {
    API(glClear)(GL_COLOR_BUFFER_BIT);
    upload(frame);
    if (frame % 7 == 3) allocate(frame / 7);
    draw(0); /* Uses the vertices that every frame uploads. */
    for (int i = 0; i < 2 + frame % 9; i++) draw(frame % 8 + i);
    if (frame % 10 == 0) {
        GLuint program = use_new_program(1 + frame / 10);
        draw(0);
        API(glUseProgram)(view->program);
        API(glDeleteProgram)(program);
    }
}

static uint64_t read_picture(const struct view *view) {
    static uint8_t pixels[512 * 512 * 3];
    API(glReadPixels)(0, 0, view->width, view->height, GL_RGB, GL_UNSIGNED_BYTE, pixels);
    return hash(pixels, (size_t)view->width * view->height * 3);
}

/* Also catches an error that a measuring tool raised behind the game's back. */
static void check_errors(int frame) {
    GLenum error = API(glGetError)();
    if (error == GL_NO_ERROR) return;
    fprintf(stderr, "game: GL error 0x%x in frame %d\n", error, frame);
    exit(7);
}

static GLuint timers[TIMER_LAG][2];

static void stamp(int frame, int end) {
    if (!options.gpu_times) return;
    GLuint *query = &timers[frame % TIMER_LAG][end];
    API(glGenQueries)(1, query);
    API(glQueryCounter)(*query, GL_TIMESTAMP);
    /* A tiling renderer such as llvmpipe would otherwise take the stamp among the draws that follow. */
    API(glFlush)();
}

/* Writes the times of the frames before `until` that are not written yet. */
static void read_timers(int until) {
    static int frame;
    for (; options.gpu_times && frame < until; frame++) {
        const GLuint *pair = timers[frame % TIMER_LAG];
        GLuint64 stamps[2] = {0};
        for (int i = 0; i < 2; i++) API(glGetQueryObjectui64v)(pair[i], GL_QUERY_RESULT, &stamps[i]);
        API(glDeleteQueries)(2, pair);
        write_gpu_time(frame, stamps[1] - stamps[0]);
    }
}

int main(int argc, char **argv) {
    parse_options(argc, argv);
    struct view first = open_view(options.size, options.size), second = {0};
    if (options.windows == 2) {
        second = open_view(SECOND_SIZE, SECOND_SIZE);
        window_use(&first.window);
    }
    for (int frame = 0; begin_frame(frame); frame++) {
        if (frame == options.remake_at) {
            read_timers(frame); /* The queries die with their context. */
            check_errors(frame);
            window_close(&first.window);
            first = open_view(REMADE_WIDTH, REMADE_HEIGHT);
        }
        read_timers(frame - TIMER_LAG + 1);
        stamp(frame, 0);
        render(&first, frame);
        stamp(frame, 1);
        uint64_t picture = read_picture(&first);
        window_present(&first.window);
        end_frame(frame, picture);
        check_errors(frame);
        if (options.windows == 2) {
            window_use(&second.window);
            render(&second, frame + 3); /* Out of step, so the two windows' counts differ. */
            window_present(&second.window);
            check_errors(frame);
            window_use(&first.window);
        }
    }
    read_timers(options.frames);
    window_close(&first.window);
    if (options.windows == 2) window_close(&second.window);
    return 0;
}
