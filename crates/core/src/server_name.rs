//! The names of servers that are configured for one project.
//!
//! Such a name is `PROJECT_PATH/NAME`, so each project has separate pins. Policies and routes match
//! both that name and `NAME`.

/// Returns the name of the server `name` in the project at the absolute path `project`.
pub fn add_project(project: &str, name: &str) -> String {
    // A double slash marks the start of a `name` that contains slashes.
    let separator = if name.contains('/') { "//" } else { "/" };
    format!("{}{separator}{name}", project.trim_end_matches('/'))
}

/// Reverses [`add_project`]. Returns `None` if `server` does not start with an absolute path.
pub fn strip_project(server: &str) -> Option<&str> {
    if !server.starts_with('/') {
        return None;
    }
    let (_, name) = server.split_once("//").or_else(|| server.rsplit_once('/'))?;
    Some(name)
}

/// Iterates over the names that select `server`: the full name, and `NAME` if `server` is
/// `PROJECT_PATH/NAME`.
pub fn iter_names(server: &str) -> impl Iterator<Item = &str> {
    std::iter::once(server).chain(strip_project(server))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strip_project_reverses_add_project() {
        for project in ["/", "/srv/shop", "/srv/shop/"] {
            for name in ["bank", "io.example/bank", "https://example.com"] {
                assert_eq!(strip_project(&add_project(project, name)), Some(name), "{project}");
            }
        }
        assert_eq!(add_project("/srv/shop", "bank"), "/srv/shop/bank");
    }

    #[test]
    fn name_without_absolute_path_has_no_project() {
        assert_eq!(strip_project("io.example/bank"), None);
    }
}
