"use strict";
const PERIOD_MS = 100;
const STALE_MS = 100;
const token = new URLSearchParams(location.search).get("token");
// A reload is still the page that started the motion.
const page = (sessionStorage.page ??= Math.random().toString(16).slice(2));
const address = (path, fields) => `${path}?${new URLSearchParams({ token, page, ...fields })}`;
const post = (path, fields) => fetch(address(path, fields), { method: "POST", priority: "high" }).catch(() => {});
const pause = () => new Promise((resume) => setTimeout(resume, PERIOD_MS));
const find = (id) => document.getElementById(id);
// Text only ever goes in as text.
function make(tag, fields, ...children) {
  const element = Object.assign(document.createElement(tag), fields);
  element.append(...children);
  return element;
}

let shown = { step: -1, prompt: { actions: [] } };
const press = (key) => post("press", { step: shown.step, key: key.codePointAt(0) });

find("stop").onpointerdown = () => post("stop");
find("blend").oninput = ({ target }) => document.body.style.setProperty("--blend", target.value);
addEventListener("keydown", (event) => {
  const key = { Enter: "\n", ArrowRight: "n", ArrowLeft: "r" }[event.key] ?? event.key.toLowerCase();
  if (key === " " || key === "escape") post("stop");
  else if (event.ctrlKey || event.metaKey || event.altKey) return;
  else if (shown.prompt.actions.some((action) => action.key === key)) event.repeat || press(key);
  else if (key !== "\n") return;
  // Or the button that has the focus would be pressed too.
  event.preventDefault();
});

async function watch(camera, image) {
  for (;;) {
    const next = pause();
    const answer = await fetch(address("camera", { camera })).catch(() => null);
    const picture = answer?.ok && (await answer.blob().catch(() => null));
    if (picture) {
      URL.revokeObjectURL(image.src);
      image.src = URL.createObjectURL(picture);
    }
    await next;
  }
}

function showQuestion({ step, prompt, references }) {
  // No score is suggested.
  const first = prompt.actions.some(({ key }) => key === "f") ? null : prompt.actions[0];
  find("actions").replaceChildren(...prompt.actions.map((action) => {
    const button = make("button", { className: action === first ? "first" : "", onclick: () => press(action.key) },
      make("span", {}, action.label), make("kbd", {}, action.key === "\n" ? "Enter" : action.key));
    if (action.checked !== null) button.ariaPressed = action.checked;
    return button;
  }));
  find("blending").hidden = !references;
  document.querySelectorAll(".reference, .marker").forEach((old) => old.remove());
  const views = find("cameras").children;
  for (let camera = 0; camera < references; camera++) {
    views[camera].firstChild.after(make("img", { className: "reference", alt: "", src: address("reference", { camera, step }) }));
  }
  for (const { camera, at: [across, down], label } of prompt.markers) {
    views[camera].append(make("div", { className: "marker", style: `left: ${100 * across}%; top: ${100 * down}%` }, make("span", {}, label)));
  }
}

function showState(state, prompt) {
  const isMoving = prompt.is_moving && state?.mode === "running" && !["waiting", "paused"].includes(state.control);
  Object.assign(find("mode"), state?.mode === "fault" ? { className: "wrong", textContent: "fault" }
    : { className: isMoving ? "moving" : "", textContent: isMoving ? "moving" : "holding" });
  if (!state?.joints) return;
  const readings = [
    ...state.joints.map((angle, joint) => [`joint ${joint + 1}`, `${(angle * 180 / Math.PI).toFixed(1)}°`]),
    ["gripper", `${(state.gripper * 1000).toFixed(0)} mm`],
  ];
  if (prompt.is_moving) readings.push(["time", `${(state.tick / 10).toFixed(1)} s`], ["tick late by", `${state.lateness_ms.toFixed(2)} ms`]);
  if (state.inference_ms !== null) readings.push(["inference", `${state.inference_ms.toFixed(1)} ms`]);
  if (state.novelty !== null) readings.push([state.novelty > 1 ? "novelty: HIGH" : "novelty", state.novelty.toFixed(2)]);
  find("readings").replaceChildren(...readings.map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value))));
  document.querySelectorAll("figcaption").forEach((caption, camera) => caption.classList.toggle("stale", state.frame_ages_ms[camera] > STALE_MS));
}

function showWords(heading, lines) {
  if (JSON.stringify([heading, lines]) === find("prompt").words) return;
  find("prompt").words = JSON.stringify([heading, lines]);
  find("heading").textContent = heading;
  find("lines").replaceChildren(...lines.map((line) => make("p", {}, line)));
}

function show(now) {
  if (shown.step < 0) {
    document.title = find("title").textContent = now.title;
    now.cameras.forEach((name, camera) => {
      const image = make("img", { alt: name });
      find("cameras").append(make("figure", {}, image, make("figcaption", {}, name)));
      watch(camera, image);
    });
  }
  const { prompt } = now;
  if (now.step !== shown.step) showQuestion(now);
  showWords(prompt.heading, prompt.lines);
  showState(now.state, prompt);
  const [value, max] = prompt.progress ?? [0, 1];
  Object.assign(find("progress"), { hidden: !prompt.progress, max, value });
  find("count").textContent = prompt.progress ? `${value} of ${max} trials` : "";
  shown = now;
}

(async () => {
  for (;;) {
    const next = pause();
    const now = await fetch(address("state"), { signal: AbortSignal.timeout(1000) }).then((answer) => answer.json()).catch(() => null);
    document.body.classList.toggle("lost", !now);
    if (now) show(now);
    else {
      Object.assign(find("mode"), { className: "wrong", textContent: "not connected" });
      showWords("Not connected", ["This page cannot stop the arm. If Chanter was started again, open the new address that it printed."]);
    }
    await next;
  }
})();
