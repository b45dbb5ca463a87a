//! Change points, comparisons and bisections, on seeded series.

mod bisect;
mod changes;
mod shift;
