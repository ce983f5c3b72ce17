//! The ELF objects that the loader has mapped, and the slots through which they call other objects.

use std::ffi::{CStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::{ControlFlow, Range};
use std::slice;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};
use synapsys::embed;

// What follows, down to `Object`, is the part of <elf.h> that the crate libc lacks.
const DT_NULL: i64 = 0;
const DT_PLTRELSZ: i64 = 2;
const DT_STRTAB: i64 = 5;
const DT_SYMTAB: i64 = 6;
const DT_RELA: i64 = 7;
const DT_RELASZ: i64 = 8;
const DT_JMPREL: i64 = 23;
const DT_VERSYM: i64 = 0x6fff_fff0;
const DT_RELACOUNT: i64 = 0x6fff_fff9;
const DT_VERNEED: i64 = 0x6fff_fffe;
const SHN_UNDEF: u16 = 0;

const IS_X86_64: bool = cfg!(target_arch = "x86_64");
const R_ABS64: u32 = if IS_X86_64 { 1 } else { 257 };
const R_GLOB_DAT: u32 = if IS_X86_64 { 6 } else { 1025 };
const R_JUMP_SLOT: u32 = if IS_X86_64 { 7 } else { 1026 };

#[repr(C)]
struct Dyn {
    tag: i64,
    value: usize,
}

#[repr(C)]
struct Rela {
    offset: usize,
    info: u64,
    addend: i64,
}

#[repr(C)]
struct Verneed {
    version: u16,
    count: u16,
    file: u32,
    aux: u32,
    next: u32,
}

#[repr(C)]
struct Vernaux {
    hash: u32,
    flags: u16,
    index: u16,
    name: u32,
    next: u32,
}

/// One exists only inside `for_each`, where the object stays mapped and no other thread walks.
pub struct Object<'a>(&'a dl_phdr_info);

/// A place where an object keeps the address of another's symbol.
pub struct Import<'a> {
    pub name: &'a CStr,
    pub may_be_lazy: bool,
    /// A program that is not position-independent, and takes a function's address, makes its own
    /// stub that function's address for everyone.
    pub has_public_stub: bool,
    symbol_index: usize,
    slot: usize,
}

/// Visits the objects in the order of their loading, under the lock on the loader's list.
pub fn for_each<T, F: FnMut(&Object) -> ControlFlow<T>>(visit: F) -> Option<T> {
    unsafe extern "C" fn step<T, F: FnMut(&Object) -> ControlFlow<T>>(
        info: *mut dl_phdr_info,
        _size: usize,
        state: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and `state` is the pair below.
        let (info, (visit, found)) = unsafe { (&*info, &mut *state.cast::<(F, Option<T>)>()) };
        *found = visit(&Object(info)).break_value();
        found.is_some().into()
    }
    let mut state = (visit, None);
    // A child that inherited the loader's lock would hang in its next `dlopen`.
    embed::without_fork(|| {
        // SAFETY: `step` is given the type that it expects, which outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(step::<T, F>), (&raw mut state).cast()) };
    });
    state.1
}

/// Asks about the executable, which is listed first.
pub fn with_program<T: Default>(ask: impl Fn(&Object) -> T) -> T {
    for_each(|program| ControlFlow::Break(ask(program))).unwrap_or_default()
}

/// Returns how many objects the process has ever loaded.
pub fn load_count() -> u64 {
    with_program(|program| program.load_count())
}

/// Returns where the object that holds `address` begins.
pub fn base_of(address: usize) -> Option<usize> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: dladdr takes any address, and has filled `info` when it returns non-zero.
    unsafe {
        let is_found = libc::dladdr(address as *const _, info.as_mut_ptr()) != 0;
        is_found.then(|| info.assume_init().dli_fbase as usize)
    }
}

/// Returns once any `dlopen` that another thread is in has ended, since `dladdr` takes its lock.
pub fn wait_for_loader() {
    base_of(wait_for_loader as *const () as usize);
}

impl Object<'_> {
    pub fn load_count(&self) -> u64 {
        self.0.dlpi_adds
    }

    pub fn path(&self) -> &CStr {
        // SAFETY: glibc gives every object a name, which is empty for the executable.
        unsafe { CStr::from_ptr(self.0.dlpi_name) }
    }

    /// A fully static program has none, and no imports either.
    pub fn has_interpreter(&self) -> bool {
        self.segments(libc::PT_INTERP).next().is_some()
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|segment| self.addresses(segment).contains(&address))
    }

    pub fn imports(&self) -> impl Iterator<Item = Import<'_>> {
        let tables = self.table(DT_SYMTAB).zip(self.table(DT_STRTAB));
        // The relative relocations come first, are by far the most, and name no symbol.
        let relative = self.dynamic(DT_RELACOUNT).unwrap_or(0);
        let of_data = self.relocations(DT_RELA, DT_RELASZ).iter().skip(relative);
        of_data.chain(self.relocations(DT_JMPREL, DT_PLTRELSZ)).filter_map(move |relocation| {
            let (symbols, strings) = tables?;
            let (symbol_index, kind) = ((relocation.info >> 32) as usize, relocation.info as u32);
            if ![R_JUMP_SLOT, R_GLOB_DAT, R_ABS64].contains(&kind) || relocation.addend != 0 {
                return None;
            }
            // SAFETY: the loader follows the same index and offset into the same tables.
            let (symbol, name) = unsafe {
                let symbol = &*(symbols as *const Elf64_Sym).add(symbol_index);
                (symbol, CStr::from_ptr((strings + symbol.st_name as usize) as *const _))
            };
            (symbol.st_shndx == SHN_UNDEF).then(|| Import {
                name,
                may_be_lazy: kind == R_JUMP_SLOT,
                has_public_stub: symbol.st_value != 0,
                symbol_index,
                slot: self.base().wrapping_add(relocation.offset),
            })
        })
    }

    /// Whether it was glibc's symbol that the object was linked against.
    pub fn takes_from_glibc(&self, import: &Import) -> bool {
        let (Some(versions), Some(strings), Some(needs)) =
            (self.table(DT_VERSYM), self.table(DT_STRTAB), self.dynamic(DT_VERNEED))
        else {
            return false;
        };
        // SAFETY: there is a version for each symbol, and the loader has walked the same lists.
        unsafe {
            let index = *(versions as *const u16).add(import.symbol_index);
            // Unlike the others, this entry always stays an offset.
            let mut need = self.base().wrapping_add(needs) as *const Verneed;
            loop {
                let mut version = need.byte_add((*need).aux as usize).cast::<Vernaux>();
                for _ in 0..(*need).count {
                    if (*version).index == index {
                        let name = CStr::from_ptr((strings + (*version).name as usize) as *const _);
                        return name.to_bytes().starts_with(b"GLIBC_");
                    }
                    version = version.byte_add((*version).next as usize);
                }
                if (*need).next == 0 {
                    return false;
                }
                need = need.byte_add((*need).next as usize);
            }
        }
    }

    /// Returns the address that an import holds, or `None` if it is not in a place for pointers.
    pub fn target_of(&self, import: &Import) -> Option<usize> {
        Some(self.slot(import)?.load(SeqCst))
    }

    /// Replaces `old`, if the import still holds it. Returns false if the system refused.
    ///
    /// # Safety
    /// The loader has finished relocating the object, and `new` can be called in place of `old`.
    pub unsafe fn retarget(&self, import: &Import, old: usize, new: usize) -> bool {
        let Some(slot) = self.slot(import) else { return false };
        // SAFETY: it only reads a constant of the system.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let page_of = |address: usize| address & !(page_size - 1);
        let page = page_of(import.slot);
        // The loader rounds both ends down, so the last part of the segment may stay writable.
        let is_read_only = self.segments(libc::PT_GNU_RELRO).any(|segment| {
            let Range { start, end } = self.addresses(segment);
            (page_of(start)..page_of(end)).contains(&page)
        });
        let protect = |access| {
            // SAFETY: the page is the object's, stays readable, and ends up as the loader left it.
            !is_read_only || unsafe { libc::mprotect(page as *mut _, page_size, access) } == 0
        };
        if !protect(libc::PROT_READ | libc::PROT_WRITE) {
            return false;
        }
        // This fails if the loader has just bound a lazy import, or the program has set its pointer.
        let _ = slot.compare_exchange(old, new, SeqCst, SeqCst);
        protect(libc::PROT_READ)
    }

    fn slot(&self, import: &Import) -> Option<&AtomicUsize> {
        let is_in_data = self.segments(libc::PT_LOAD).any(|segment| {
            segment.p_flags & libc::PF_W != 0 && self.addresses(segment).contains(&import.slot)
        });
        let slot = import.slot as *mut usize;
        // SAFETY: it is an aligned word in a segment that is mapped for as long as `self` lives.
        (is_in_data && slot.is_aligned()).then(|| unsafe { AtomicUsize::from_ptr(slot) })
    }

    fn base(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = &Elf64_Phdr> {
        // SAFETY: the loader gives the address and the number of the object's program headers.
        let all = unsafe { slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        all.iter().filter(move |segment| segment.p_type == kind)
    }

    fn addresses(&self, segment: &Elf64_Phdr) -> Range<usize> {
        let start = self.base().wrapping_add(segment.p_vaddr as usize);
        start..start + segment.p_memsz as usize
    }

    fn dynamic(&self, tag: i64) -> Option<usize> {
        let first = self.addresses(self.segments(libc::PT_DYNAMIC).next()?).start as *const Dyn;
        // SAFETY: the segment is an array of these, and none is read after the one that ends it.
        let entries = (0..).map(|index| unsafe { &*first.add(index) });
        entries.take_while(|it| it.tag != DT_NULL).find(|it| it.tag == tag).map(|it| it.value)
    }

    /// glibc turns these offsets into addresses, unless the dynamic segment is read-only.
    fn table(&self, tag: i64) -> Option<usize> {
        let value = self.dynamic(tag)?;
        [value, self.base().wrapping_add(value)].into_iter().find(|&it| self.contains(it))
    }

    fn relocations(&self, table: i64, size: i64) -> &[Rela] {
        match (self.table(table), self.dynamic(size)) {
            // SAFETY: the object declares this array, and both architectures use only `Rela`.
            (Some(table), Some(size)) if size > 0 => unsafe {
                slice::from_raw_parts(table as *const Rela, size / size_of::<Rela>())
            },
            _ => &[],
        }
    }
}
