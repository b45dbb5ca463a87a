// `skirmish FAULT SEED [FRAMES [BUSY_THREADS]]` is a game at 60 fps that knows nothing of pacegate.
// The seed chooses the frames in which the fault strikes, and for how long. The game prints them.
#include "renderer.h"
#include <algorithm>
#include <sys/resource.h>
#include <unistd.h>

namespace {
constexpr Milliseconds FRAME(1000.0 / 60);
constexpr int FIRST_HITCH = 55;

struct Fault {
    std::function<void(int)> work;
    // The thread that does the work while the frame goes on, if there is one.
    JobQueue *background = nullptr;
    // How much of that work is done before a frame needs it.
    double hidden_ms = 0;
};

// One hitch, a rhythm, or a few at any time. Each adds this many milliseconds to its frame.
std::map<int, int> plan_hitches(int seed, int frames) {
    Random random(seed);
    std::map<int, int> hitches;
    const int period = random.between(18, 28);
    for (int frame = FIRST_HITCH + random.between(0, seed % 4 ? 10 : 70); frame < frames - 5;) {
        hitches[frame] = random.between(30, 80);
        frame += seed % 4 == 0 ? frames : seed % 4 == 1 ? period : random.between(9, 50);
    }
    return hitches;
}

// Tries the work while the game loads, so that a hitch is about as long on any machine.
double ms_per_unit(const std::function<void(int)> &work) {
    const auto time = [&](int units) {
        const auto start = Clock::now();
        work(units);
        return Milliseconds(Clock::now() - start).count();
    };
    work(1);
    for (int units = 1;; units *= 2) {
        if (time(units) < 12) continue;
        const double ms = std::min(time(units), time(units));
        if (ms > 8) return ms / units;
    }
}

void pin_to_last_core() {
    cpu_set_t cores;
    require(!sched_getaffinity(getpid(), sizeof cores, &cores), "sched_getaffinity");
    for (int core = 0; CPU_COUNT(&cores) > 1; core++) CPU_CLR(core, &cores);
    require(!sched_setaffinity(0, sizeof cores, &cores), "sched_setaffinity");
}

class Game {
    Terrain terrain;
    Army army;
    Navigation navigation;
    Lighting lighting;
    Particles particles;
    Journal journal;
    Archive archive;
    Matchmaker matchmaker;
    Streamer streamer;
    Renderer renderer;
    JobQueue workers{"worker", 2}, loader{"loader", 1};
    std::vector<std::future<void>> frame_jobs;

    void finish_jobs() {
        for (auto &job : frame_jobs) job.get();
        frame_jobs.clear();
    }

public:
    explicit Game(int busy_threads) {
        terrain.each([](int x, int y, float &height) { height = noise(Vec2{x * 1.0f, y * 1.0f} * 0.2f); });
        repeat_in_background("audio", 10, [buffer = std::vector<float>(512)]() mutable { mix_audio(buffer); });
        const auto advise = [this] { require(rate_positions(terrain) > 0, "rating"); };
        repeat_in_background("advisor", 430, advise);
        for (int thread = 0; thread < busy_threads; thread++) repeat_in_background("general", 0, advise);
    }

    Fault prepare(const std::string &name) {
        if (name == "read") archive.create();
        if (name == "shader-in-draw") renderer.link_effects(100);
        if (name == "preempt-own" || name == "preempt-outside") {
            // The frame's thread is tied to one core, and yields it to whatever else runs there.
            loader.submit(pin_to_last_core).get();
            pin_to_last_core();
            require(!setpriority(PRIO_PROCESS, gettid(), 19), "setpriority");
        }
        const std::map<std::string, Fault> faults = {
            {"none", {}},
            {"compute", {[this](int count) { army.replan_routes(terrain, count); }}},
            {"shader", {[this](int count) { renderer.compile_materials(count); }}},
            {"shader-in-draw", {[this](int count) { renderer.ignite(count); }}},
            {"upload", {[this](int count) { renderer.upload_portraits(count); }}},
            {"read", {[this](int count) { archive.load_chunks(count); }}},
            {"sleep", {[this](int ms) { matchmaker.reconnect(ms); }}},
            {"page-faults", {[this](int mib) { particles.spawn_debris(mib); }}},
            {"allocate", {[this](int hundreds) { journal.index_history(hundreds); }}},
            {"gpu", {[this](int layers) { renderer.refresh_minimap(layers); }}},
            {"lock", {[this](int cells) { navigation.rebuild_clearance(terrain, cells); }, &loader, 15}},
            {"job", {[this](int cells) {
                 frame_jobs.push_back(workers.submit([this, cells] { lighting.bake_shadows(terrain, cells); }));
                 finish_jobs();
             }}},
            {"preempt-own", {[this](int count) { streamer.decode_tiles(count); }, &loader, 20}},
            {"preempt-outside", {}},
        };
        require(faults.count(name), "finding that fault");
        return faults.at(name);
    }

    void update(int frame) {
        navigation.slow_in_narrows(army.soldiers);
        army.march(terrain);
        const size_t half = army.soldiers.size() / 2;
        for (size_t first : {size_t{0}, half}) {
            const auto pose = [this, first, half, frame] { army.pose(first, first + half, frame * 0.1f); };
            frame_jobs.push_back(workers.submit(pose));
        }
        particles.drift();
        for (int event = 0; event < 200; event++) journal.note("soldier " + std::to_string((frame + event) % 500));
        finish_jobs();
        renderer.draw_army(army.soldiers);
        renderer.draw_effects();
    }

    void draw_effects() { renderer.draw_effects(); }
    void present() { renderer.present(); }
};

// A late frame is not made up for.
void wait_for_next_frame(Clock::time_point &due) {
    due = std::max(due + std::chrono::duration_cast<Clock::duration>(FRAME), Clock::now());
    std::this_thread::sleep_until(due);
}
} // namespace

int main(int count, char **words) {
    require(count >= 3, "reading FAULT and SEED");
    const int frames = count > 3 ? std::atoi(words[3]) : 150;
    Game game(count > 4 ? std::atoi(words[4]) : 0);
    game.update(0);
    const Fault fault = game.prepare(words[1]);
    const double unit_ms = fault.work ? ms_per_unit([&](int units) { fault.work(units), game.draw_effects(); }) : 0;
    const auto hitches = fault.work ? plan_hitches(std::atoi(words[2]), frames) : std::map<int, int>{};
    for (const auto &[frame, ms] : hitches) std::printf("frame %d: %d ms\n", frame, ms);
    std::fflush(stdout);

    auto due = Clock::now();
    for (int frame = 0; frame < frames; frame++) {
        game.update(frame);
        if (const auto hitch = hitches.find(frame); hitch != hitches.end()) {
            const int units = std::max(1L, std::lround((hitch->second + fault.hidden_ms) / unit_ms));
            if (fault.background) fault.background->submit([&fault, units] { fault.work(units); });
            else fault.work(units);
        }
        game.present();
        wait_for_next_frame(due);
    }
    // The threads still use the game.
    std::_Exit(0);
}
