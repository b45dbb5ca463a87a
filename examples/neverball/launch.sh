#!/bin/sh
# Plays a replay in Neverball. The example's commits change these settings.
# With anisotropic filtering, a software renderer can spend a second on one frame.
set -e
mkdir -p "$HOME/.neverball"
cat >"$HOME/.neverball/neverballrc" <<END
player pacegate
fullscreen 0
width 320
height 240
aniso 0
reflection 0
shadow 0
background 0
END

# Without its replay the game would show its title screen, so a missing one stops here.
replay=$(find /usr/share/games/neverball /usr/share/neverball -name demo1.nbr 2>/dev/null | grep .)
export PATH="$PATH:/usr/games" SDL_AUDIODRIVER=dummy
exec neverball --replay "$replay"
