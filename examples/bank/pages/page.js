// All that users and models wrote goes into the page as textContent.
const $ = (selector, within = document) => within.querySelector(selector);
const STATUS = { pending: "Waiting for approval.", human: "You are talking to a person." };
let sent = 0, isStreaming = false;

async function post(path, body) {
  const headers = { "content-type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : "That did not work.");
}

function onSubmit(form, action) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    $("[role=alert]").textContent = "";
    try {
      await action(Object.fromEntries(new FormData(form)), event.submitter.name);
      if (form !== $("#chat form")) form.reset();
    } catch (error) {
      $("[role=alert]").textContent = error.message;
    }
    await refresh();
  };
}

function bubble({ role, content }) {
  return Object.assign(document.createElement("p"), { className: role, textContent: content });
}

// Cards that are still wanted stay as they are, with whatever has been typed into them.
function keep(list, keys, make) {
  for (const card of [...list.children]) if (!keys.includes(card.dataset.key)) card.remove();
  return keys.map((key, at) => {
    const card = [...list.children].find((each) => each.dataset.key === key) ?? list.appendChild(make(at));
    card.dataset.key = key;
    return card;
  });
}

function card(template, title, action) {
  const made = $(template).content.firstElementChild.cloneNode(true);
  $("h3", made).textContent = title;
  onSubmit($("form", made), action);
  return made;
}

async function showOffice({ calls, desk }) {
  keep($("#calls"), calls.map((call) => call.id), (at) => {
    const { id, name, conversation_id: customer, arguments: asked } = calls[at];
    const made = card("#call", `${customer}: ${name}`, ({ text }, button) =>
      post(`office/${customer}/${button}`, { call: id, arguments: JSON.parse(text) }));
    $("input", made).defaultValue = JSON.stringify(asked);
    return made;
  });
  const cards = keep($("#desk"), desk, (at) =>
    card("#conversation", desk[at], (fields, button) => post(`office/${desk[at]}/${button}`, fields)));
  for (const [at, each] of cards.entries()) {
    const { messages } = await (await fetch(`office/${desk[at]}`)).json();
    $("div", each).replaceChildren(...messages.map(bubble));
  }
}

async function refresh() {
  const before = sent, office = await fetch("office");
  const view = { 200: "office", 401: "login", 403: "chat" }[office.status];
  for (const id of ["office", "login", "chat"]) $(`#${id}`).hidden = id !== view;
  if (view === "office") return showOffice(await office.json());
  if (view !== "chat") return;
  const { messages, stop_reason } = await (await fetch("chat")).json();
  if (isStreaming || sent !== before) return;
  $("[role=log]").replaceChildren(...messages.map(bubble));
  $("[role=status]").textContent = STATUS[stop_reason] ?? "";
}

onSubmit($("#login"), (fields) => post("login", fields));
onSubmit($("#chat form"), async ({ text }) => {
  sent += 1;
  isStreaming = true;
  try {
    const response = await post("chat", { text }), answer = bubble({ role: "assistant", content: "" });
    $("#chat form").reset();
    $("[role=log]").append(bubble({ role: "user", content: text }), answer);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let piece; !(piece = await reader.read()).done; ) answer.textContent += piece.value;
  } finally {
    isStreaming = false;
  }
});
refresh();
setInterval(refresh, 1000);
