//! The token with which the emulator signs in. A token costs the API server less than a client certificate: a token is
//! only looked up, while a certificate is verified at every request.

use std::path::Path;

use anyhow::Result;

use super::{
    flags::{Flags, TOKEN_FILE_FLAG},
    pki,
};
use crate::system::durable;

const FILE: &str = "pki/tokens.csv";

/// Returns the emulator's token, or `None` if the user gives the API server a file of tokens, since the API server
/// reads only one such file.
pub fn of_emulator(folder: &Path, flags: &Flags) -> Result<Option<String>> {
    (!flags.has_token_file()).then(|| pki::emulator_token(folder)).transpose()
}

/// Writes the file of tokens into the cluster's folder, and returns the API server's argument that names it.
pub fn configure(folder: &Path, flags: &Flags) -> Result<Option<String>> {
    let Some(token) = of_emulator(folder, flags)? else { return Ok(None) };
    // The columns are the token, the user, the user's ID and the groups.
    durable::write(&folder.join(FILE), format!("{token},{},,{}\n", pki::EMULATOR_USER, pki::ADMINISTRATORS))?;
    Ok(Some(format!("{TOKEN_FILE_FLAG}={FILE}")))
}
