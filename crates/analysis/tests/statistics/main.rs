//! Change points, comparisons and bisections, on seeded series.

mod bisect;
mod changes;
mod metrics;
mod shift;
