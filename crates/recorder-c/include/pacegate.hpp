// A scope guard for pacegate's recorder. With PACEGATE_OFF defined, its macros leave nothing behind.

#ifndef PACEGATE_HPP
#define PACEGATE_HPP

#include <limits>

#include "pacegate.h"

namespace pacegate {

class Span {
public:
    Span(pacegate_name_id name, pacegate_category category, uint32_t entity = PACEGATE_NO_ENTITY) noexcept
        : span_(pacegate_span_begin(name, category)), entity_(entity) {}
    Span(const Span &) = delete;
    Span &operator=(const Span &) = delete;

    ~Span() {
        if (entity_ == PACEGATE_NO_ENTITY && !has_args_) {
            pacegate_span_end(span_);
        } else {
            pacegate_span_end_with(span_, entity_, first_, second_);
        }
    }

    void set_args(double first, double second) noexcept {
        has_args_ = true;
        first_ = first;
        second_ = second;
    }

private:
    pacegate_span span_;
    uint32_t entity_;
    bool has_args_ = false;
    double first_ = std::numeric_limits<double>::quiet_NaN();
    double second_ = std::numeric_limits<double>::quiet_NaN();
};

}  // namespace pacegate

#define PACEGATE_JOIN_NOW(a, b) a##b
#define PACEGATE_JOIN(a, b) PACEGATE_JOIN_NOW(a, b)

#ifdef PACEGATE_OFF
#define PACEGATE_NAME(literal) pacegate_name_id()
#define PACEGATE_SPAN(...) static_cast<void>(0)
#else
// The name of a literal, looked up only once.
#define PACEGATE_NAME(literal) ([] { static const pacegate_name_id id = pacegate_name("" literal); return id; }())
// Records the rest of the scope: PACEGATE_SPAN("think", PACEGATE_SCRIPT), or with an entity after the category.
#define PACEGATE_SPAN(literal, ...) \
    const pacegate::Span PACEGATE_JOIN(pacegate_span_, __LINE__)(PACEGATE_NAME(literal), __VA_ARGS__)
#endif

#endif
