//! Finds the function that a tail call took off a stack.
//!
//! `void nap() { usleep(50000); }` compiles to a jump, so `usleep` seems to be called by the caller of `nap`. The
//! instruction before the return address still says which function that caller really called.

const CALL: u8 = 0xe8;
/// The header with which every linker begins its table of functions: version 1, and 32-bit entries.
const TABLE_HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

/// Two sections of a module, each with its address.
pub(crate) struct Code<'a> {
    pub text: (u64, &'a [u8]),
    pub eh_frame_hdr: (u64, &'a [u8]),
}

impl Code<'_> {
    /// The start of the function that was called at `caller`, unless `callee` lies in it. `caller` is the last byte
    /// of its instruction, and `callee` is `None` if it lies in another module.
    pub(crate) fn vanished(&self, caller: u64, callee: Option<u64>) -> Option<u64> {
        let (text_start, text) = self.text;
        let &[opcode, a, b, c, d] = text.get(..=caller.checked_sub(text_start)? as usize)?.last_chunk()?;
        let target = (caller + 1).checked_add_signed(i32::from_le_bytes([a, b, c, d]).into())?;
        // A stub that leads to another module lies outside the text.
        let is_function =
            target.checked_sub(text_start)? < text.len() as u64 && self.start_of(target)? == target;
        let is_gone = callee.and_then(|address| self.start_of(address)) != Some(target);
        (cfg!(target_arch = "x86_64") && opcode == CALL && is_function && is_gone).then_some(target)
    }

    fn start_of(&self, address: u64) -> Option<u64> {
        let (base, table) = self.eh_frame_hdr;
        let (entries, _) = table.strip_prefix(&TABLE_HEADER)?.get(8..)?.as_chunks::<8>();
        let start =
            |&[a, b, c, d, ..]: &[u8; 8]| base.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
        entries[..entries.partition_point(|entry| start(entry) <= address)].last().map(start)
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn only_a_direct_call_to_a_function_that_is_not_on_the_stack_counts() {
        // Functions begin at 0x100 and 0x110. The first calls the second, then the middle of it, then a pointer.
        let mut text = vec![CALL, 0x0b, 0, 0, 0, CALL, 0x08, 0, 0, 0, 0xff, 0xd0];
        text.resize(0x20, 0);
        let entries = [0x100u64, 0x110].map(u64::to_le_bytes);
        let table = [&TABLE_HEADER[..], &[0; 8], entries.as_flattened()].concat();
        let code = Code { text: (0x100, &text), eh_frame_hdr: (0, &table) };
        assert_eq!(
            [None, Some(0x102), Some(0x114)].map(|it| code.vanished(0x104, it)),
            [Some(0x110), Some(0x110), None]
        );
        assert_eq!([0x109, 0x10b, 0x101, 0x999].map(|caller| code.vanished(caller, None)), [None; 4]);
    }
}
