//! The sizes of Vulkan's image formats.

/// `VK_FORMAT_B8G8R8A8_UNORM`, for an image that the game did not create: a swap chain's.
pub(super) const USUAL: u32 = 44;

/// The bytes that an area of this format takes in a buffer.
pub(super) fn bytes(format: u32, width: u32, height: u32) -> u64 {
    const ASTC_BLOCKS: [(u32, u32); 14] = [
        (4, 4),
        (5, 4),
        (5, 5),
        (6, 5),
        (6, 6),
        (8, 5),
        (8, 6),
        (8, 8),
        (10, 5),
        (10, 6),
        (10, 8),
        (10, 10),
        (12, 10),
        (12, 12),
    ];
    let astc = |index: u32| (16, ASTC_BLOCKS.get(index as usize).copied().unwrap_or((4, 4)));
    let (block_bytes, (across, down)) = match format {
        // BC1, BC4, and ETC2 and EAC with one block.
        131..=134 | 139 | 140 | 147..=150 | 153 | 154 => (8, (4, 4)),
        135..=138 | 141..=146 | 151 | 152 | 155 | 156 => (16, (4, 4)),
        157..=184 => astc((format - 157) / 2),
        1_000_066_000..=1_000_066_013 => astc(format - 1_000_066_000),
        _ => (texel_bytes(format), (1, 1)),
    };
    block_bytes * u64::from(width.div_ceil(across.max(1))) * u64::from(height.div_ceil(down.max(1)))
}

fn texel_bytes(format: u32) -> u64 {
    match format {
        1 | 9..=15 | 127 | 1_000_470_001 => 1,
        2..=8 | 16..=22 | 70..=76 | 124 | 128 | 1_000_340_000 | 1_000_340_001 | 1_000_470_000 => 2,
        23..=36 => 3,
        84..=90 => 6,
        91..=97 | 101..=103 | 110..=112 => 8,
        104..=106 => 12,
        107..=109 | 113..=115 => 16,
        116..=118 => 24,
        119..=121 => 32,
        _ => 4,
    }
}
