/* A window with its own OpenGL context (core profile), through EGL on X11. */
#pragma once
#include "gl_api.h"
#include "x11.h"
#include <EGL/egl.h>

struct window {
    Window id;
    EGLDisplay display;
    EGLSurface surface;
    EGLContext context;
};

static struct window window_open(int width, int height) {
    const EGLint wanted[] = {EGL_RENDERABLE_TYPE, EGL_OPENGL_BIT, EGL_RED_SIZE, 8, EGL_GREEN_SIZE, 8,
                             EGL_BLUE_SIZE, 8, EGL_CONFIG_CAVEAT, EGL_NONE, EGL_NONE};
    const EGLint version[] = {EGL_CONTEXT_MAJOR_VERSION, 4, EGL_CONTEXT_MINOR_VERSION, 4, EGL_NONE};
    struct window window = {.id = x11_window(width, height, NULL, 0)};
    window.display = API(eglGetDisplay)((EGLNativeDisplayType)x11_display());
    require(API(eglInitialize)(window.display, NULL, NULL), "eglInitialize");
    require(API(eglBindAPI)(EGL_OPENGL_API), "eglBindAPI");

    /* EGL lists deeper colours first, and the window has 8 bits a channel. */
    EGLConfig configs[256] = {0};
    EGLint count = 0, chosen = 0;
    API(eglChooseConfig)(window.display, wanted, configs, LENGTH(configs), &count);
    for (; chosen < count; chosen++) {
        EGLint red = 0;
        API(eglGetConfigAttrib)(window.display, configs[chosen], EGL_RED_SIZE, &red);
        if (red == 8) break;
    }
    require(chosen < count, "eglChooseConfig");
    window.surface = API(eglCreateWindowSurface)(window.display, configs[chosen], window.id, NULL);
    window.context = API(eglCreateContext)(window.display, configs[chosen], EGL_NO_CONTEXT, version);
    require(window.surface && window.context, "making an EGL surface and context");
    return window;
}

static void window_use(const struct window *window) {
    require(API(eglMakeCurrent)(window->display, window->surface, window->surface, window->context),
            "eglMakeCurrent");
}

static void window_present(const struct window *window) {
    require(API(eglSwapBuffers)(window->display, window->surface), "eglSwapBuffers");
}

static void window_close(const struct window *window) {
    API(eglMakeCurrent)(window->display, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    API(eglDestroyContext)(window->display, window->context);
    API(eglDestroySurface)(window->display, window->surface);
    XDestroyWindow(x11_display(), window->id);
}
