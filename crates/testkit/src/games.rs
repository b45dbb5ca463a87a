//! Builds the small games in `games/`, which know what they do.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use crate::Ran;
use crate::process::target_folder;

/// The five ways in which `gl.c` reaches OpenGL.
pub const GL_GAMES: [&str; 5] = ["glx-linked", "glx-dlsym", "glx-proc", "egl", "sdl"];

/// Its path. It is built once for each test program.
pub fn game(name: &str) -> String {
    static BUILT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let arguments = match name {
        "glx-linked" => "gl.c -DGLX_LINKED -lGL -lX11",
        "glx-dlsym" => "gl.c -DGLX_DLSYM -ldl -lX11",
        "glx-proc" => "gl.c -DGLX_PROC -ldl -lX11",
        "egl" => "gl.c -DEGL_PROC -lEGL -lX11",
        "sdl" => "gl.c -DSDL -I/usr/include/SDL2 -lSDL2",
        "vulkan" => "vulkan.c -lvulkan -lX11",
        "next.so" => "next.c -shared -fPIC -ldl",
        "usage" => "usage.c -pthread",
        "scenery" => "scenery.c -lX11",
        "stutter" => "stutter.c -g -ldl",
        "stutter-plugin.so" => "stutter.c -g -DPLUGIN -shared -fPIC",
        "skirmish" => {
            "skirmish/main.cpp skirmish/world.cpp skirmish/renderer.cpp -std=c++17 -g -fomit-frame-pointer \
             -pthread -lstdc++ -lm -lGL -lX11"
        }
        "orchard" => "orchard/main.rs --edition 2024 --crate-name orchard -O -g",
        "without" => "without.c",
        "static" => "idle.c -static -nostdlib",
        "32-bit" => "idle.c -m32 -static -nostdlib",
        _ => panic!("there is no game {name}"),
    };
    let mut built = BUILT.lock().unwrap();
    if built.insert(name.to_owned()) {
        compile(&Path::new(env!("CARGO_MANIFEST_DIR")).join("games"), arguments, name);
    }
    folder().join(name).display().to_string()
}

fn folder() -> PathBuf {
    let program = std::env::current_exe().unwrap();
    target_folder().join("tmp").join(format!("games-{}", program.file_name().unwrap().display()))
}

/// From C, C++ or Rust. The sources can include the test games' headers, and their shaders as SPIR-V.
pub fn compile(sources: &Path, arguments: &str, name: &str) -> PathBuf {
    let games = Path::new(env!("CARGO_MANIFEST_DIR")).join("games");
    std::fs::create_dir_all(folder()).unwrap();
    let run = |command: &mut Command| {
        Ran::succeeded(command.current_dir(sources));
    };
    for stage in ["vert", "frag"].into_iter().filter(|_| arguments.contains("-lvulkan")) {
        let (variable, source) = (format!("scene_{stage}"), games.join(format!("scene.{stage}")));
        let header = folder().join(format!("{variable}.h"));
        run(Command::new("glslangValidator").args(["-V", "--vn", &variable, "-o"]).args([header, source]));
    }
    let is_rust = arguments.contains(".rs ");
    let mut compiler = Command::new(if is_rust { "rustc" } else { "cc" });
    if !is_rust {
        compiler
            .args(["-O2", "-Wall", "-Werror", "-Wno-unused-function", "-I"])
            .arg(folder())
            .arg("-I")
            .arg(games);
    }
    run(compiler.arg("-o").arg(folder().join(name)).args(arguments.split(' ')));
    folder().join(name)
}
