//! Captures that are too much for the server.
