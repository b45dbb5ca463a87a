//! Real compilers' programs, in which every address is named.

#![cfg(target_os = "linux")]

mod generated;
mod languages;
mod sources;
mod workshop;
