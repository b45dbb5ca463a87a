/* A window with its own OpenGL context (compatibility profile), through GLX. */
#pragma once
#include "gl_api.h"
#include "x11.h"
#include <GL/glx.h>

struct window {
    Window id;
    GLXContext context;
};

static struct window window_open(int width, int height) {
    int wanted[] = {GLX_RGBA, GLX_DOUBLEBUFFER, GLX_RED_SIZE, 8, GLX_GREEN_SIZE, 8, GLX_BLUE_SIZE, 8, None};
    Display *display = x11_display();
    XVisualInfo *info = API(glXChooseVisual)(display, DefaultScreen(display), wanted);
    require(info, "glXChooseVisual");
    struct window window = {.id = x11_window(width, height, info->visual, info->depth)};
    window.context = API(glXCreateContext)(display, info, NULL, True);
    require(window.context, "glXCreateContext");
    XFree(info);
    return window;
}

static void window_use(const struct window *window) {
    require(API(glXMakeCurrent)(x11_display(), window->id, window->context), "glXMakeCurrent");
}

static void window_present(const struct window *window) { API(glXSwapBuffers)(x11_display(), window->id); }

static void window_close(const struct window *window) {
    API(glXMakeCurrent)(x11_display(), None, NULL);
    API(glXDestroyContext)(x11_display(), window->context);
    XDestroyWindow(x11_display(), window->id);
}
