/* A window with its own OpenGL context (core profile), through SDL2. */
#pragma once
#include "gl_api.h"
#include <SDL2/SDL.h>

struct window {
    SDL_Window *id;
    SDL_GLContext context;
};

static void require_sdl(bool ok) { require(ok, SDL_GetError()); }

static struct window window_open(int width, int height) {
    /* SDL would turn SIGTERM into an event, which a frozen game never reads. */
    SDL_SetHint(SDL_HINT_NO_SIGNAL_HANDLERS, "1");
    require_sdl(SDL_Init(SDL_INIT_VIDEO) == 0);
    SDL_GL_SetAttribute(SDL_GL_CONTEXT_MAJOR_VERSION, 4);
    SDL_GL_SetAttribute(SDL_GL_CONTEXT_MINOR_VERSION, 4);
    SDL_GL_SetAttribute(SDL_GL_CONTEXT_PROFILE_MASK, SDL_GL_CONTEXT_PROFILE_CORE);
    SDL_GL_SetAttribute(SDL_GL_RED_SIZE, 8);
    SDL_GL_SetAttribute(SDL_GL_GREEN_SIZE, 8);
    SDL_GL_SetAttribute(SDL_GL_BLUE_SIZE, 8);
    SDL_GL_SetAttribute(SDL_GL_DEPTH_SIZE, 0);
    struct window window = {.id = SDL_CreateWindow("game", 0, 0, width, height, SDL_WINDOW_OPENGL)};
    require_sdl(window.id);
    window.context = SDL_GL_CreateContext(window.id);
    require_sdl(window.context);
    return window;
}

static void window_use(const struct window *window) {
    require_sdl(SDL_GL_MakeCurrent(window->id, window->context) == 0);
}

static void window_present(const struct window *window) { SDL_GL_SwapWindow(window->id); }

static void window_close(const struct window *window) {
    SDL_GL_DeleteContext(window->context);
    SDL_DestroyWindow(window->id);
}
