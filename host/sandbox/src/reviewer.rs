//! The export `reviewer`, which only a plugin with webhooks has.

use wasmtime::component::{Component, Instance, Resource, TypedFunc};
use wasmtime::{Result, Store, bail, format_err};

use crate::bindings::wit::reviews;
use crate::convert::LONGEST_FAILURE;
use crate::handles;
use crate::state::State;
use bulkhead_capability::log::cut;
use bulkhead_capability::webhook::{Cause, Denial, Review, Reviewed, Verdict};

/// wasmtime finds any compatible version by this name.
const EXPORT: &str = "bulkhead:controller/reviewer@0.1.1";

type Converted = Result<Vec<u8>, String>;

pub struct Reviewer {
    admit: TypedFunc<(Resource<handles::Admission>,), (reviews::Verdict,)>,
    convert: TypedFunc<(Resource<handles::Conversion>,), (Converted,)>,
}

impl Reviewer {
    pub fn is_exported_by(component: &Component) -> bool {
        component.get_export_index(None, EXPORT).is_some()
    }

    pub fn find(store: &mut Store<State>, instance: &Instance) -> Result<Option<Self>> {
        let Some(interface) = instance.get_export_index(&mut *store, None, EXPORT) else { return Ok(None) };
        let mut function = |name| {
            instance.get_export_index(&mut *store, Some(&interface), name).ok_or_else(|| format_err!("it lacks {name}"))
        };
        let admit = function("admit")?;
        let convert = function("convert")?;
        Ok(Some(Self {
            admit: instance.get_typed_func(&mut *store, admit)?,
            convert: instance.get_typed_func(&mut *store, convert)?,
        }))
    }

    /// Answers the review of the store's session. The inner error is the plugin's own.
    pub async fn call(&self, store: &mut Store<State>) -> Result<Result<Reviewed, String>> {
        let reviewed = match store.data_mut().session()?.review.take() {
            Some(Review::Admission(admission)) => {
                let held = store.data_mut().handles.hold(0, admission)?;
                let (verdict,) = self.admit.call_async(&mut *store, (Resource::new_borrow(held.rep()),)).await?;
                let admission = store.data_mut().handles.release(held)?;
                judge(verdict).map(|verdict| admission.respond(&verdict))
            }
            Some(Review::Conversion(conversion)) => {
                let held = store.data_mut().handles.hold(0, conversion)?;
                let (object,) = self.convert.call_async(&mut *store, (Resource::new_borrow(held.rep()),)).await?;
                store.data_mut().handles.release(held)?;
                object.map(|body| Reviewed { body, is_denial: false })
            }
            None => bail!("there is nothing to review"),
        };
        Ok(reviewed.map_err(|message| cut(&message, LONGEST_FAILURE).into()))
    }
}

fn judge(verdict: reviews::Verdict) -> Result<Verdict, String> {
    match verdict {
        reviews::Verdict::Allow => Ok(Verdict::Allow),
        reviews::Verdict::Deny(reviews::Denial { message, causes, code, reason }) => {
            let causes =
                causes.into_iter().map(|reviews::Cause { field, message, reason }| Cause { field, message, reason });
            Ok(Verdict::Deny(Denial { message, causes: causes.collect(), code, reason }))
        }
        reviews::Verdict::Fail(message) => Err(message),
    }
}
