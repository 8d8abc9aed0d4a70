//! Keeps a ConfigMap for each Greeting.

use bulkhead_sdk::prelude::*;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Greeting {
    metadata: ObjectMeta,
    spec: Spec,
    status: Option<Status>,
}
resource!(Greeting, "example.bulkhead.dev/v1", "Greeting", "greetings");

#[derive(Serialize, Deserialize, JsonSchema)]
struct Spec {
    /// Whom to greet.
    name: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Status {
    /// What the ConfigMap says.
    message: String,
}

bulkhead_sdk::plugin!(describe);

fn describe(_: NoSettings) -> Result<Plugin> {
    let greetings = Controller::of("greeting", reconcile).owns::<ConfigMap>().may_set_status::<Greeting>();
    Ok(Plugin::new().crd(Crd::of::<Greeting>()).controller(greetings))
}

fn reconcile(cx: &Context, mut greeting: Greeting) -> Result<Action> {
    let message = format!("Hello, {}!", greeting.spec.name);
    cx.api().ensure(&ConfigMap {
        metadata: greeting.child_meta(&greeting.metadata.name),
        data: [("message".into(), message.clone())].into(),
        ..Default::default()
    })?;
    cx.api().edit_status(&mut greeting, |greeting| greeting.status = Some(Status { message }))?;
    Ok(Action::Done)
}
