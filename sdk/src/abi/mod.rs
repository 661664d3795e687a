//! Adapts the plugin traits to the WIT contract. Only [`plugin!`](crate::plugin) uses this module.

mod convert;
mod guest;
mod worlds;

pub use guest::{Exported, Package};
pub use worlds::{After, Before, HookOrder, Lifecycle, Register, Review, ServerMessage};

/// Exports a plugin with the listed hooks: any of `Register`, `Review`, `Before`, `After`,
/// `ServerMessage` and `HookOrder`. An unlisted hook is not exported, so the host never calls it.
#[macro_export]
macro_rules! plugin {
    ($plugin:ty: $($hook:ident),+ $(,)?) => {
        // Native builds export nothing, but still check the trait bounds and mark the hooks as
        // used.
        const _: () = {
            const fn assert_implements_hooks<P: $($crate::$hook +)+>() {}
            assert_implements_hooks::<$plugin>();
        };

        #[cfg(target_family = "wasm")]
        const _: () = {
            struct ThisCrate;
            impl $crate::abi::Package for ThisCrate {
                const NAME: &str = env!("CARGO_PKG_NAME");
                const VERSION: &str = env!("CARGO_PKG_VERSION");
            }
            type Exported = $crate::abi::Exported<$plugin, ThisCrate>;
            $crate::abi::Lifecycle::export!(Exported with_types_in $crate::abi::Lifecycle);
            $($crate::abi::$hook::export!(Exported with_types_in $crate::abi::$hook);)+
        };
    };
}
