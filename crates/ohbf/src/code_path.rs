//! Which instructions this process probes with.

use std::fmt;
use std::sync::LazyLock;

/// The instructions that filters are probed with. All paths set and test the same bits.
///
/// The best one that the CPU has is chosen once, when the first filter is made. The environment
/// variable `OHBF_PATH` (`portable`, `avx2`, `avx512` or `neon`) selects another; a name that is
/// unknown, or that the CPU cannot run, is ignored.
///
/// ```
/// println!("probing with {}", ohbf::CodePath::current());
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CodePath {
    /// Plain Rust, for any CPU.
    Portable,
    /// x86-64 with AVX2.
    Avx2,
    /// x86-64 with AVX-512 F, VL and BW.
    Avx512,
    /// 64-bit ARM, which always has NEON.
    Neon,
}

impl CodePath {
    /// The path that this process uses.
    #[must_use]
    pub fn current() -> Self {
        static CURRENT: LazyLock<CodePath> =
            LazyLock::new(|| CodePath::choose(&std::env::var("OHBF_PATH").unwrap_or_default()));
        *CURRENT
    }

    /// The paths that this CPU can run, best first.
    pub(crate) fn supported() -> impl Iterator<Item = Self> {
        [Self::Avx512, Self::Avx2, Self::Neon, Self::Portable]
            .into_iter()
            .filter(|path| path.is_supported())
    }

    pub(crate) fn is_supported(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        let (avx2, avx512) = (
            is_x86_feature_detected!("avx2"),
            is_x86_feature_detected!("avx512f")
                && is_x86_feature_detected!("avx512vl")
                && is_x86_feature_detected!("avx512bw"),
        );
        #[cfg(not(target_arch = "x86_64"))]
        let (avx2, avx512) = (false, false);
        match self {
            Self::Portable => true,
            Self::Avx2 => avx2,
            Self::Avx512 => avx2 && avx512,
            Self::Neon => cfg!(target_arch = "aarch64"),
        }
    }

    fn choose(wanted: &str) -> Self {
        let named = Self::supported().find(|path| path.name().eq_ignore_ascii_case(wanted));
        named.or(Self::supported().next()).unwrap_or(Self::Portable)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
            Self::Neon => "neon",
        }
    }
}

impl fmt::Display for CodePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::CodePath;

    #[test]
    fn a_name_selects_only_what_the_cpu_runs() {
        for path in CodePath::supported() {
            assert_eq!(CodePath::choose(&path.to_string()), path);
        }
        let best = CodePath::supported().next();
        for name in ["", "sse", "neon", "avx512"] {
            assert_eq!(Some(CodePath::choose(name)), best);
        }
    }
}
