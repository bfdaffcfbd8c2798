//! The requests that change a BMC's state: resets, boot overrides and virtual media.

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::error::Error;
use crate::{
    api::BareMetalHost,
    controllers::hardware::bmc,
    engine::View,
    model::bmc::{BmcState, BootPersistence, BootTarget, Drive, Firmware, Medium, ResetType},
};

/// The longest URL that is accepted. URLs are stored in an annotation of the BareMetalHost, and annotations have a size
/// limit.
const LONGEST_URL: usize = 4096;

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let mut object = serde_json::from_slice(body).map_err(|error| Error::MalformedJson(error.to_string()))?;
    drop_annotations(&mut object);
    serde_path_to_error::deserialize(Value::Object(object)).map_err(|error| Error::BadValue(error.to_string()))
}

/// Removes the OData annotations that clients send back, such as `@odata.type` or `Boot@Redfish.AllowableValues`.
fn drop_annotations(object: &mut Map<String, Value>) {
    object.retain(|name, _| !name.contains('@'));
    object.values_mut().filter_map(Value::as_object_mut).for_each(drop_annotations);
}

pub fn reset(view: &View, host: &BareMetalHost, state: &mut BmcState, body: &[u8]) -> Result<(), Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Parameters {
        reset_type: ResetType,
    }
    bmc::reset(view, host, state, parse::<Parameters>(body)?.reset_type)
        .map_err(|failure| Error::Refused(failure.message))
}

pub fn set_boot(view: &View, host: &BareMetalHost, state: &mut BmcState, body: &[u8]) -> Result<(), Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase", deny_unknown_fields)]
    struct System {
        boot: Boot,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase", deny_unknown_fields)]
    struct Boot {
        boot_source_override_target: Option<BootTarget>,
        boot_source_override_enabled: Option<BootPersistence>,
        boot_source_override_mode: Option<Firmware>,
        #[serde(default, deserialize_with = "null_or_value")]
        http_boot_uri: Option<Option<String>>,
    }
    let (change, mut boot) = (parse::<System>(body)?.boot, state.boot.clone());
    boot.target = change.boot_source_override_target.unwrap_or(boot.target);
    boot.enabled = change.boot_source_override_enabled.unwrap_or(boot.enabled);
    boot.mode = change.boot_source_override_mode.or(boot.mode);
    if let Some(uri) = change.http_boot_uri {
        boot.http_uri = uri.filter(|uri| !uri.is_empty()).map(|uri| checked_url("HttpBootUri", uri)).transpose()?;
    }
    bmc::override_boot(view, host, state, boot);
    Ok(())
}

/// Inserts a virtual medium. The credentials for the image are dropped, since the image is never fetched.
pub fn insert(state: &mut BmcState, drive: Drive, body: &[u8]) -> Result<(), Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Parameters {
        image: String,
        inserted: Option<bool>,
        write_protected: Option<bool>,
        user_name: Option<String>,
        password: Option<String>,
    }
    let Parameters { image, inserted, write_protected, user_name, password } = parse(body)?;
    if user_name.is_some() != password.is_some() {
        return Err(Error::BadValue("give both UserName and Password, or neither".to_owned()));
    }
    let (inserted, write_protected) = (inserted.unwrap_or(true), write_protected.unwrap_or(true));
    state.media.insert(drive, Medium { image: checked_url("Image", image)?, inserted, write_protected });
    Ok(())
}

pub fn eject(state: &mut BmcState, drive: Drive, body: &[u8]) -> Result<(), Error> {
    if !body.is_empty() {
        parse::<Value>(body)?;
    }
    state.media.remove(&drive);
    Ok(())
}

fn checked_url(field: &str, url: String) -> Result<String, Error> {
    match url.len() {
        1..=LONGEST_URL => Ok(url),
        _ => Err(Error::BadValue(format!("{field} must have from 1 to {LONGEST_URL} bytes"))),
    }
}

/// Deserializes a JSON null as `Some(None)`, so that clearing a property differs from leaving it out.
fn null_or_value<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}
