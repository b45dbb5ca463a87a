/* Bare X11 windows. */
#pragma once
#include "game.h"
#include <X11/Xlib.h>

static Display *x11_display(void) {
    static Display *display;
    if (!display) {
        XInitThreads(); /* Drivers may present from a thread of their own. */
        display = XOpenDisplay(NULL);
    }
    require(display, "XOpenDisplay");
    return display;
}

/* `visual` and `depth` may be NULL and 0 for the screen's own. */
static Window x11_window(int width, int height, Visual *visual, int depth) {
    Display *display = x11_display();
    Window root = DefaultRootWindow(display);
    XSetWindowAttributes attributes = {0};
    if (visual) attributes.colormap = XCreateColormap(display, root, visual, AllocNone);
    Window window = XCreateWindow(display, root, 0, 0, width, height, 0, depth, InputOutput, visual,
                                  CWColormap | CWBorderPixel, &attributes);
    XMapWindow(display, window);
    XSync(display, False);
    return window;
}
