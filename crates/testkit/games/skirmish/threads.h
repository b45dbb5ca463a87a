// Threads that live as long as the game.
#pragma once
#include "common.h"
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <pthread.h>
#include <thread>

class JobQueue {
    std::mutex mutex;
    std::condition_variable has_jobs;
    std::deque<std::packaged_task<void()>> jobs;

    std::packaged_task<void()> next() {
        std::unique_lock lock(mutex);
        has_jobs.wait(lock, [this] { return !jobs.empty(); });
        auto job = std::move(jobs.front());
        jobs.pop_front();
        return job;
    }

public:
    JobQueue(const char *name, int workers) {
        for (int worker = 0; worker < workers; worker++) {
            std::thread([this, name] {
                pthread_setname_np(pthread_self(), name);
                for (;;) next()();
            }).detach();
        }
    }

    template <class Work> std::future<void> submit(Work work) {
        std::packaged_task<void()> job(std::move(work));
        auto done = job.get_future();
        {
            std::lock_guard lock(mutex);
            jobs.push_back(std::move(job));
        }
        has_jobs.notify_one();
        return done;
    }
};

inline void repeat_in_background(const char *name, int pause_ms, const std::function<void()> &work) {
    std::thread([=] {
        pthread_setname_np(pthread_self(), name);
        for (;; std::this_thread::sleep_for(Milliseconds(pause_ms))) work();
    }).detach();
}
