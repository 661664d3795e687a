//! Generated bindings, with one world per export so that a plugin exports only the hooks that it
//! lists. Each module has the name of its hook trait, so `plugin!` can use one identifier for both.
#![allow(non_snake_case, missing_docs, unsafe_code, clippy::all, reason = "generated code")]

pub use Types::toolgate::plugin::types;

pub mod Types {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package toolgate:sdk; world types { import toolgate:plugin/types@0.1.0; }",
        generate_all,
        generate_unused_types: true,
    });
}

macro_rules! generate_world {
    ($module:ident, $wit:literal) => {
        pub mod $module {
            wit_bindgen::generate!({
                path: "wit",
                inline: $wit,
                with: { "toolgate:plugin/types@0.1.0": crate::abi::worlds::types },
                generate_all,
                pub_export_macro: true,
            });
        }
    };
}

generate_world!(
    Lifecycle,
    "package toolgate:sdk; world base { export toolgate:plugin/lifecycle@0.1.0; }"
);
generate_world!(
    Register,
    "package toolgate:sdk; world register { export toolgate:plugin/capability@0.1.0; }"
);
generate_world!(
    Review,
    "package toolgate:sdk; world review { export toolgate:plugin/catalog@0.1.0; }"
);
generate_world!(
    Before,
    "package toolgate:sdk; world before { export toolgate:plugin/invoke-before@0.1.0; }"
);
generate_world!(
    After,
    "package toolgate:sdk; world after { export toolgate:plugin/invoke-after@0.1.0; }"
);
generate_world!(
    ServerMessage,
    "package toolgate:sdk; world message { export toolgate:plugin/server-message@0.1.0; }"
);

/// Generated without `with`, because `ordering` uses nothing from `types`.
pub mod HookOrder {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package toolgate:sdk; world order { export toolgate:plugin/ordering@0.1.0; }",
        generate_all,
        pub_export_macro: true,
    });
}
