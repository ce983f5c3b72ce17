//! The operator's side of a running devcore.

use std::time::Duration;

use serde::de::DeserializeOwned;
use ureq::http::Request;

use crate::beat::Desired;
use crate::beat::Line;
use crate::model::Listing;

pub struct Operator {
    agent: ureq::Agent,
    url: String,
    token: String,
}

impl Operator {
    pub fn new(url: &str, token: &str) -> Self {
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(Duration::from_secs(10)));
        Self {
            agent: config.build().into(),
            url: url.trim().trim_end_matches('/').into(),
            token: token.into(),
        }
    }

    pub fn list(&self) -> Result<Vec<Listing>, String> {
        self.get("/api/processes")
    }

    /// `worker` is needed only when several workers have a process of that name.
    pub fn find(&self, name: &str, worker: Option<&str>) -> Result<Listing, String> {
        let mut matches = self.list()?;
        matches.retain(|row| {
            row.name == name.trim() && worker.is_none_or(|worker| row.worker_name == worker.trim())
        });
        if matches.len() > 1 {
            let workers: Vec<_> = matches.iter().map(|row| &*row.worker_name).collect();
            return Err(format!(
                "several workers have \"{name}\" ({}); choose one with --worker",
                workers.join(", ")
            ));
        }
        matches.pop().ok_or(format!(
            "no process is named \"{name}\"; `list` shows those that workers have reported"
        ))
    }

    pub fn command(&self, process: &Listing, desired: Desired) -> Result<(), String> {
        let order = serde_json::json!({"desiredState": desired}).to_string();
        self.call("PUT", &format!("/api/processes/{}/desired-state", process.id), order).map(drop)
    }

    pub fn lines(&self, execution: u64) -> Result<Vec<Line>, String> {
        self.get(&format!("/api/executions/{execution}/logs"))
    }

    fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T, String> {
        serde_json::from_slice(&self.call("GET", route, String::new())?)
            .map_err(|error| format!("{} does not answer as devcore does: {error}", self.url))
    }

    fn call(&self, method: &str, route: &str, body: String) -> Result<Vec<u8>, String> {
        let exchange = || -> Result<_, ureq::Error> {
            let request = Request::builder()
                .method(method)
                .uri(format!("{}{route}", self.url))
                .header("Authorization", format!("Bearer {}", self.token))
                .header("Content-Type", "application/json");
            let mut response = self.agent.run(request.body(body)?)?;
            Ok((response.status(), response.body_mut().with_config().read_to_vec()?))
        };
        match exchange()
            .map_err(|error| format!("cannot reach devcore at {}: {error}", self.url))?
        {
            (status, body) if status.is_success() => Ok(body),
            (status, body) => {
                Err(format!("devcore answered {status}: {}", String::from_utf8_lossy(&body).trim()))
            }
        }
    }
}
