//! The page's requests. Each needs the token, and none may come by way of another site.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, ORIGIN, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use chanter_runtime::{Image, Stop};
use jpeg_encoder::{ColorType, Encoder};
use serde_json::json;
use subtle::ConstantTimeEq;

use crate::{Press, Shared};

const PAGE: [&str; 3] =
    [include_str!("page/index.html"), include_str!("page/style.css"), include_str!("page/script.js")];
const POLICY: &str = "default-src 'none'; connect-src 'self'; img-src 'self' blob: data:; style-src 'unsafe-inline'; \
                      script-src 'unsafe-inline'; frame-ancestors 'none'";
const JPEG_QUALITY: u8 = 75;

pub async fn serve(listener: std::net::TcpListener, shared: Arc<Shared>) -> std::io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| drop(stream.set_nodelay(true)));
    axum::serve(listener, Router::new().fallback(answer).with_state(shared)).await
}

/// Another name that leads here is a rebinding attack. Any port will do, so that SSH can forward it.
fn is_own(headers: &HeaderMap) -> bool {
    let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].contains(&name)
        && headers.get(ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"))
}

fn reply(kind: &'static str, body: impl IntoResponse) -> Response {
    let headers = [
        (CONTENT_TYPE, kind),
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, POLICY),
        (REFERRER_POLICY, "same-origin"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, body).into_response()
}

async fn answer(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (request, _) = request.into_parts();
    // Every value is a number or a hex string, so there is nothing to decode.
    let fields = request.uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let field = |name: &str| fields.clone().find(|(own, _)| *own == name).map_or("", |(_, value)| value);
    if !is_own(&request.headers) || !bool::from(field("token").as_bytes().ct_eq(shared.token.as_bytes())) {
        return (StatusCode::FORBIDDEN, "Open the whole address that Chanter printed; each run has a new one.")
            .into_response();
    }
    let (page, camera) = (format!("{:.32}", field("page")), field("camera").parse().unwrap_or(usize::MAX));
    shared.shown().pages.insert(page.clone(), Instant::now());

    let found = match (request.method.as_str(), request.uri.path()) {
        ("POST", "/stop") => {
            shared.shown().halt.request();
            Some(StatusCode::NO_CONTENT.into_response())
        }
        ("POST", "/press") => {
            let key = field("key").parse().ok().and_then(char::from_u32).unwrap_or_default();
            let is_taken = press(&shared, field("step").parse().unwrap_or_default(), key, page);
            Some(if is_taken { StatusCode::NO_CONTENT } else { StatusCode::CONFLICT }.into_response())
        }
        ("GET", "/") => Some(reply(
            "text/html; charset=utf-8",
            PAGE[0].replace("/* style */", PAGE[1]).replace("/* script */", PAGE[2]),
        )),
        ("GET", "/state") => {
            let shown = shared.shown();
            let all = json!({
                "title": shared.title, "cameras": shared.cameras, "state": shown.state, "step": shown.step,
                "prompt": shown.prompt, "references": shown.prompt.references.len(),
            });
            Some(reply("application/json", all.to_string()))
        }
        ("GET", "/reference") => {
            shared.shown().prompt.references.get(camera).map(|jpeg| reply("image/jpeg", jpeg.to_vec()))
        }
        ("GET", "/camera") => {
            // On another thread, so that a stop never waits for a picture.
            let frame = shared.shown().frames.get(camera).cloned();
            let encoded = tokio::task::spawn_blocking(move || encode(&frame?.image)).await;
            encoded.ok().flatten().map(|jpeg| reply("image/jpeg", jpeg))
        }
        _ => None,
    };
    found.unwrap_or_else(|| StatusCode::NOT_FOUND.into_response())
}

fn press(shared: &Shared, step: u64, key: char, page: String) -> bool {
    let shown = &mut *shared.shown();
    if step != shown.step || shown.is_answered || !shown.prompt.offers(key) {
        return false;
    }
    if shared.outlives_stops && !shown.prompt.is_moving {
        (shown.halt, shown.is_answered) = (Stop::default(), true);
    }
    shared.presses.try_send(Press { key, page, halt: shown.halt.clone() }).is_ok()
}

fn encode(image: &Image) -> Option<Vec<u8>> {
    let (mut jpeg, width, height) = (Vec::new(), image.width.try_into().ok()?, image.height.try_into().ok()?);
    Encoder::new(&mut jpeg, JPEG_QUALITY).encode(&image.rgb, width, height, ColorType::Rgb).ok().map(|()| jpeg)
}
