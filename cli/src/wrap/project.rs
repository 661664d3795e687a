//! Detection of a configuration file that belongs to one project.

use std::path::Path;

/// Returns the directory of the project that the absolute path `config` configures, or `None` if
/// the file applies to every project. `home` is the user's home directory.
pub fn find_project_directory<'a>(config: &'a Path, home: Option<&Path>) -> Option<&'a Path> {
    let directory = config.parent()?;
    if config.ends_with(".mcp.json") {
        return Some(directory);
    }
    if directory.ends_with(".cursor") || directory.ends_with(".vscode") {
        return directory.parent().filter(|project| Some(*project) != home);
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distinguishes_project_files_from_user_files() {
        for (config, expected) in [
            ("/srv/shop/.mcp.json", Some("/srv/shop")),
            ("/srv/shop/.cursor/mcp.json", Some("/srv/shop")),
            ("/srv/shop/.vscode/mcp.json", Some("/srv/shop")),
            ("/home/ada/.cursor/mcp.json", None),
            ("/home/ada/.claude.json", None),
        ] {
            let project = find_project_directory(config.as_ref(), Some("/home/ada".as_ref()));
            assert_eq!(project, expected.map(Path::new), "{config}");
        }
    }
}
