//! Why a policy could not be loaded.

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The user's to fix: a case that does not fit its bundle.
    #[error(transparent)]
    Input(#[from] chanter_input::BadInput),

    /// The user's to fix: a bundle that is missing, damaged or made for something else.
    #[error("bundle {name}: {problem}")]
    Bundle { name: String, problem: String },

    /// The machine's: a library or a device that is missing or does not work.
    #[error("{0}")]
    Machine(String),
}
