// What every part of the game uses.
#pragma once
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

inline void require(bool is_so, const char *what) {
    if (is_so) return;
    std::fprintf(stderr, "%s failed\n", what);
    std::_Exit(1);
}

struct Vec2 {
    float x = 0, y = 0;
    Vec2 operator+(Vec2 other) const { return {x + other.x, y + other.y}; }
    Vec2 operator-(Vec2 other) const { return {x - other.x, y - other.y}; }
    Vec2 operator*(float scale) const { return {x * scale, y * scale}; }
    float length() const { return std::sqrt(x * x + y * y); }
};

inline uint32_t scramble(uint32_t bits) {
    bits = (bits ^ bits >> 16) * 0x7feb352dU;
    bits = (bits ^ bits >> 15) * 0x846ca68bU;
    return bits ^ bits >> 16;
}

class Random {
    uint32_t state;

public:
    explicit Random(uint32_t seed) : state(scramble(seed)) {}
    int between(int least, int most) { return least + static_cast<int>(scramble(++state) % (most - least + 1)); }
    float fraction() { return static_cast<float>(between(0, 9999)) / 10000; }
};

// Smooth, from 0 to 1.
inline float noise(Vec2 at) {
    const int x = static_cast<int>(std::floor(at.x)), y = static_cast<int>(std::floor(at.y));
    const auto corner = [&](int right, int up) { return scramble((x + right) * 7919U + y + up) / 4294967296.0f; };
    const auto mix = [](float from, float to, float part) { return from + (to - from) * part; };
    return mix(mix(corner(0, 0), corner(1, 0), at.x - x), mix(corner(0, 1), corner(1, 1), at.x - x), at.y - y);
}

// A square whose edges wrap around.
template <class Cell, int Side> class Grid {
    std::vector<Cell> cells;

public:
    static constexpr int side = Side;
    explicit Grid(const Cell &first = {}) : cells(Side * Side, first) {}
    Cell &at(int x, int y) { return cells[(y & (Side - 1)) * Side + (x & (Side - 1))]; }
    const Cell &at(int x, int y) const { return cells[(y & (Side - 1)) * Side + (x & (Side - 1))]; }

    template <class Visit> void each(Visit visit) {
        for (int y = 0; y < Side; y++)
            for (int x = 0; x < Side; x++) visit(x, y, at(x, y));
    }
};
