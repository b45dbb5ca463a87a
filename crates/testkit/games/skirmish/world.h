// The battle, and all that it needs but drawing.
#pragma once
#include "threads.h"
#include <array>
#include <map>
#include <string>

using Terrain = Grid<float, 64>;

struct Soldier {
    Vec2 place, speed, goal;
    float route_cost = 0;
    std::array<Vec2, 12> bones{};
};

float find_path(const Terrain &terrain, Vec2 from, Vec2 to);

// Which ground can be walked on. The frame reads it while a worker may rebuild it.
class Navigation {
    std::mutex mutex;
    Grid<float, 64> clearance{1};

public:
    void slow_in_narrows(std::vector<Soldier> &soldiers);
    void rebuild_clearance(const Terrain &terrain, int cells);
};

class Army {
    Random random{1};
    Grid<std::vector<int>, 16> squares;
    size_t next_to_plan = 0;

    void keep_apart();

public:
    std::vector<Soldier> soldiers;

    Army();
    void march(const Terrain &terrain);
    void replan_routes(const Terrain &terrain, int count);
    void pose(size_t first, size_t end, float time);
};

class Lighting {
    Grid<float, 64> shade;

    static float trace_horizon(const Terrain &terrain, int x, int y, float angle);

public:
    void bake_shadows(const Terrain &terrain, int cells);
};

class Particles {
    struct Spark {
        Vec2 place, speed;
    };
    std::vector<Spark> sparks{6000};

public:
    size_t debris_made = 0;

    void drift();
    void spawn_debris(int mib);
};

class Journal {
    std::map<std::string, int> tallies;

public:
    size_t lines_indexed = 0;

    void note(const std::string &event);
    void index_history(int hundreds);
};

class Archive {
    std::FILE *pack = nullptr;
    std::vector<char> chunk;
    Random random{2};

public:
    void create();
    void load_chunks(int count);
};

class Matchmaker {
    int tries = 0;

public:
    void reconnect(int ms);
};

class Streamer {
    std::vector<float> heights = std::vector<float>(4096);

public:
    void decode_tiles(int count);
};

void mix_audio(std::vector<float> &buffer);
float rate_positions(const Terrain &terrain);
