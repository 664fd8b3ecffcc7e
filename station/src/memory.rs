//! What the kernel says of memory.

/// A file, and a field in it.
type Figure = (&'static str, &'static str);

pub const AVAILABLE: Figure = ("/proc/meminfo", "MemAvailable:");
pub const RESIDENT: Figure = ("/proc/self/status", "VmRSS:");
pub const PEAK: Figure = ("/proc/self/status", "VmHWM:");

pub fn gigabytes((file, field): Figure) -> Option<f64> {
    let text = std::fs::read_to_string(file).ok()?;
    Some(text.split_once(field)?.1.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0 / 1e9)
}
