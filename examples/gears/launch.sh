#!/bin/sh
# Runs glxgears. The example's commits change the two settings below.
size=640x360
autosave=off

if [ "$autosave" = blocking ]; then
    # Really stalls the program, as saving on the main thread would.
    (
        while sleep 0.2 && kill -STOP $$; do
            sleep 0.07
            kill -CONT $$
        done
    ) &
fi
exec glxgears -geometry "$size"
