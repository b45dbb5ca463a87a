//! A project's secrets never leave the host.
