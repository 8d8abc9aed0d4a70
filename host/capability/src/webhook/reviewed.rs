//! What comes of a call into a webhook.

pub struct Reviewed {
    /// The `AdmissionReview` with the response, or the converted object as the plugin gave it.
    pub body: Vec<u8>,
    pub is_denial: bool,
}
