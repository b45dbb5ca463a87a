// Draws the battle in a small window, with OpenGL.
#pragma once
#include "world.h"
#define GL_GLEXT_PROTOTYPES
#include <GL/glx.h>

class Renderer {
    Display *display = nullptr;
    Window window = 0;
    GLuint flat = 0, fog = 0, atlas = 0;
    std::vector<GLuint> effects;
    size_t first_burning = 0, end_burning = 0;
    int minimap_age = 0;
    std::vector<uint8_t> portrait;
    std::vector<Vec2> points;

    void draw_fog_layers(int layers);

public:
    Renderer();
    void draw_army(const std::vector<Soldier> &soldiers);
    void present();

    void compile_materials(int count);
    // An effect is linked while the game loads. The driver finishes compiling it when it is first drawn.
    void link_effects(int count);
    void ignite(int count);
    void draw_effects();
    void upload_portraits(int count);
    void refresh_minimap(int layers);
};
