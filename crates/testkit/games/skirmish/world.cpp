#include "world.h"
#include <algorithm>
#include <fcntl.h>
#include <list>
#include <queue>
#include <tuple>
#include <unistd.h>

namespace {
constexpr int CHUNK_BYTES = 256 << 10, PACK_CHUNKS = 64;

Vec2 anywhere(Random &random) { return Vec2{random.fraction(), random.fraction()} * Terrain::side; }
} // namespace

float find_path(const Terrain &terrain, Vec2 from, Vec2 to) {
    using Step = std::tuple<float, int, int>;
    Terrain best(INFINITY);
    std::priority_queue<Step, std::vector<Step>, std::greater<>> open;
    open.emplace(0.0f, static_cast<int>(from.x), static_cast<int>(from.y));
    const float &arrival = best.at(static_cast<int>(to.x), static_cast<int>(to.y));
    while (!open.empty() && std::isinf(arrival)) {
        const auto [cost, x, y] = open.top();
        open.pop();
        for (const auto &[right, up] : {std::pair{1, 0}, {-1, 0}, {0, 1}, {0, -1}}) {
            const float next = cost + 1 + terrain.at(x + right, y + up) * 4;
            if (next >= best.at(x + right, y + up)) continue;
            best.at(x + right, y + up) = next;
            open.emplace(next, x + right, y + up);
        }
    }
    return arrival;
}

void Navigation::slow_in_narrows(std::vector<Soldier> &soldiers) {
    std::lock_guard lock(mutex);
    for (auto &soldier : soldiers) {
        const float room = clearance.at(static_cast<int>(soldier.place.x), static_cast<int>(soldier.place.y));
        soldier.speed = soldier.speed * std::min(1.0f, 0.9f + room);
    }
}

void Navigation::rebuild_clearance(const Terrain &terrain, int cells) {
    std::lock_guard lock(mutex);
    for (int cell = 0; cell < cells; cell++) {
        const int x = cell, y = cell / Terrain::side;
        float nearest = Terrain::side;
        for (int up = -24; up <= 24; up++)
            for (int right = -24; right <= 24; right++)
                if (terrain.at(x + right, y + up) > 0.7f)
                    nearest = std::min(nearest, std::hypot(right * 1.0f, up * 1.0f));
        clearance.at(x, y) = nearest;
    }
}

Army::Army() : soldiers(900) {
    for (auto &soldier : soldiers) soldier = {anywhere(random), {}, anywhere(random)};
}

void Army::keep_apart() {
    squares.each([](int, int, auto &square) { square.clear(); });
    const auto square_of = [](float coordinate) { return static_cast<int>(coordinate / 4); };
    for (size_t index = 0; index < soldiers.size(); index++)
        squares.at(square_of(soldiers[index].place.x), square_of(soldiers[index].place.y)).push_back(index);
    for (auto &soldier : soldiers) {
        for (int near = 0; near < 9; near++) {
            const int x = square_of(soldier.place.x) + near % 3 - 1, y = square_of(soldier.place.y) + near / 3 - 1;
            for (int other : squares.at(x, y)) {
                const Vec2 away = soldier.place - soldiers[other].place;
                if (away.length() < 2) soldier.speed = soldier.speed + away * 0.002f;
            }
        }
    }
}

void Army::march(const Terrain &terrain) {
    keep_apart();
    for (int planned = 0; planned < 3; planned++) {
        Soldier &soldier = soldiers[next_to_plan++ % soldiers.size()];
        soldier.goal = anywhere(random);
        soldier.route_cost = find_path(terrain, soldier.place, soldier.goal);
    }
    for (auto &soldier : soldiers) {
        const Vec2 ahead = soldier.goal - soldier.place;
        soldier.speed = soldier.speed * 0.9f + ahead * (0.01f * noise(soldier.place) / (1 + ahead.length()));
        soldier.place = soldier.place + soldier.speed;
    }
}

void Army::replan_routes(const Terrain &terrain, int count) {
    for (int index = 0; index < count; index++) {
        Soldier &soldier = soldiers[index % soldiers.size()];
        soldier.route_cost = find_path(terrain, soldier.place, soldier.goal);
    }
}

void Army::pose(size_t first, size_t end, float time) {
    for (size_t index = first; index < end; index++) {
        Vec2 joint = soldiers[index].place;
        for (auto &bone : soldiers[index].bones) {
            const float angle = time + noise(joint) * 3;
            bone = joint = joint + Vec2{std::cos(angle), std::sin(angle)} * 0.1f;
        }
    }
}

float Lighting::trace_horizon(const Terrain &terrain, int x, int y, float angle) {
    float steepest = 0;
    for (int step = 1; step < 40; step++) {
        const Vec2 reach = Vec2{std::cos(angle), std::sin(angle)} * step;
        const float height = terrain.at(x + std::lround(reach.x), y + std::lround(reach.y));
        steepest = std::max(steepest, std::atan2(height - terrain.at(x, y), static_cast<float>(step)));
    }
    return steepest;
}

void Lighting::bake_shadows(const Terrain &terrain, int cells) {
    for (int cell = 0; cell < cells; cell++) {
        float hidden = 0;
        for (int ray = 0; ray < 16; ray++) hidden += trace_horizon(terrain, cell, cell / Terrain::side, ray * 0.39f);
        shade.at(cell, cell / Terrain::side) = hidden / 16;
    }
}

void Particles::drift() {
    float seed = 0;
    for (auto &spark : sparks) {
        spark.speed = spark.speed * 0.95f + Vec2{noise(spark.place + Vec2{seed++, 0}) - 0.5f, 0.01f};
        spark.place = spark.place.y > 64 ? Vec2{} : spark.place + spark.speed;
    }
}

void Particles::spawn_debris(int mib) {
    std::vector<std::vector<Spark>> clouds;
    for (int cloud = 0; cloud < mib; cloud++)
        clouds.emplace_back((1 << 20) / sizeof(Spark), sparks[cloud % sparks.size()]);
    for (const auto &cloud : clouds) debris_made += cloud.size() + (cloud.back().place.x > 0);
}

void Journal::note(const std::string &event) {
    tallies[event]++;
}

void Journal::index_history(int hundreds) {
    for (int page = 0; page < hundreds; page++) {
        std::list<std::string> lines;
        for (int line = 0; line < 100; line++) lines.emplace_back(40 + (page + line) * 37 % 1500 / 8, 'x');
        lines_indexed += lines.size() + lines.back().size();
    }
}

void Archive::create() {
    pack = std::tmpfile();
    require(pack, "tmpfile");
    chunk.assign(CHUNK_BYTES, 'p');
    for (int index = 0; index < PACK_CHUNKS; index++) std::fwrite(chunk.data(), 1, chunk.size(), pack);
    require(!std::fflush(pack) && !fsync(fileno(pack)), "writing the pack");
    posix_fadvise(fileno(pack), 0, 0, POSIX_FADV_DONTNEED);
    posix_fadvise(fileno(pack), 0, 0, POSIX_FADV_RANDOM);
}

// What was read is dropped from the kernel's cache, so each chunk comes from the disk.
void Archive::load_chunks(int count) {
    for (int index = 0; index < count; index++) {
        const long start = static_cast<long>(random.between(0, PACK_CHUNKS - 1)) * CHUNK_BYTES;
        std::fseek(pack, start, SEEK_SET);
        require(std::fread(chunk.data(), 1, chunk.size(), pack) == chunk.size(), "reading the pack");
        posix_fadvise(fileno(pack), start, CHUNK_BYTES, POSIX_FADV_DONTNEED);
    }
}

void Matchmaker::reconnect(int ms) {
    std::this_thread::sleep_for(std::chrono::milliseconds(ms));
    tries++;
}

void Streamer::decode_tiles(int count) {
    for (int tile = 0; tile < count; tile++) {
        for (size_t index = 1; index < heights.size(); index++)
            heights[index] = heights[index - 1] * 0.5f + std::cos(static_cast<float>(index * (tile % 64 + 1)) / 4096);
    }
}

void mix_audio(std::vector<float> &buffer) {
    for (int voice = 1; voice <= 24; voice++)
        for (size_t at = 0; at < buffer.size(); at++) buffer[at] = buffer[at] * 0.5f + std::sin(at * voice * 0.01f);
}

float rate_positions(const Terrain &terrain) {
    Random random(3);
    float total = 0;
    for (int probe = 0; probe < 150; probe++) total += find_path(terrain, anywhere(random), anywhere(random));
    return total;
}
