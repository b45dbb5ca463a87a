/* The five ways gl.c can reach OpenGL. API(name) is the function `name`, reached in the chosen way. */
#pragma once
#define GL_GLEXT_PROTOTYPES
#include "game.h"
#include <GL/gl.h>

#if defined(GLX_DLSYM) || defined(GLX_PROC)
#include <dlfcn.h>

static void *from_library(const char *name) {
    static void *library;
    if (!library) library = dlopen("libGL.so.1", RTLD_NOW | RTLD_LOCAL);
    require(library, "dlopen libGL.so.1");
    return dlsym(library, name);
}
#endif

#if defined(GLX_DLSYM)
#define LOOK_UP(name) from_library(name)
#elif defined(GLX_PROC)
#define LOOK_UP(name) ((void *(*)(const char *))from_library("glXGetProcAddressARB"))(name)
#elif defined(EGL_PROC)
#define LOOK_UP(name) eglGetProcAddress(name)
#elif defined(SDL)
#define LOOK_UP(name) SDL_GL_GetProcAddress(name)
#elif !defined(GLX_LINKED)
#error "define one of GLX_LINKED, GLX_DLSYM, GLX_PROC, EGL_PROC and SDL"
#endif

#ifdef GLX_LINKED
#define API(name) name
#else
/* Each call site looks its function up once. Only the prototype's type is used, so nothing links to it. */
#define API(name)                                                  \
    ({                                                             \
        static __typeof__(name) *found;                            \
        if (!found) found = (__typeof__(name) *)LOOK_UP(#name);    \
        require(found, #name);                                     \
        found;                                                     \
    })
#endif
