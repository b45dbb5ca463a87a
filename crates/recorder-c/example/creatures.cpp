// The C++ side of the example.

#include "pacegate.hpp"

extern "C" uint64_t update_creatures() {
    static uint64_t state = 1;
    PACEGATE_SPAN("creatures", PACEGATE_SCRIPT);
    for (uint32_t creature = 0; creature < 3; creature++) {
        PACEGATE_SPAN("think", PACEGATE_SCRIPT, creature);
        state = state * 31 + creature;
        pacegate_count_for(creature, PACEGATE_NAME("contacts"), 2);
    }
    pacegate_event(PACEGATE_NAME("step"));
    return state;
}
