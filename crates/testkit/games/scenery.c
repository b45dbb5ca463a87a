/* Fills a window with a colour for a while, with a white figure that moves: scenery RRGGBB STEP FRAMES. */
#include "x11.h"

enum { WIDTH = 640, HEIGHT = 360, FIGURE = 40 };

int main(int argc, char **argv) {
    require(argc == 4, "reading the arguments");
    const unsigned long ground = strtoul(argv[1], NULL, 16);
    const int step = atoi(argv[2]), frames = atoi(argv[3]);
    Display *display = x11_display();
    Window window = x11_window(WIDTH, HEIGHT, NULL, 0);
    Pixmap back = XCreatePixmap(display, window, WIDTH, HEIGHT, DefaultDepth(display, DefaultScreen(display)));
    GC brush = XCreateGC(display, window, 0, NULL);
    XSetGraphicsExposures(display, brush, False);
    for (int frame = 0; frame < frames; frame++) {
        XSetForeground(display, brush, ground);
        XFillRectangle(display, back, brush, 0, 0, WIDTH, HEIGHT);
        XSetForeground(display, brush, 0xffffff);
        if (step) XFillRectangle(display, back, brush, frame * step % (WIDTH - FIGURE), HEIGHT / 2, FIGURE, FIGURE);
        XCopyArea(display, back, window, brush, 0, 0, WIDTH, HEIGHT, 0, 0);
        XSync(display, False);
        sleep_us(20000);
    }
    return 0;
}
