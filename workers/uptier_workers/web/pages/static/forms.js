// Send forms from the page, so that a refusal leaves all that was typed and chosen in place.

import { hasJustShifted, refresh } from "./live.js";

const chosen = new WeakMap(); // the files of each input, over several choices
const uploaded = new WeakMap(); // the id of each file, so that none is sent twice

export function keepFiles(input) {
  const earlier = chosen.get(input) ?? [];
  const names = new Set([...input.files].map((file) => file.name));
  listFiles(input, [...earlier.filter((file) => !names.has(file.name)), ...input.files]);
  input.value = "";
}

function listFiles(input, files) {
  chosen.set(input, files);
  const chips = files.map((file) => {
    const [item, button] = [document.createElement("li"), document.createElement("button")];
    Object.assign(button, { type: "button", textContent: file.name, title: "Take it off the list" });
    button.onclick = () => listFiles(input, files.filter((each) => each !== file));
    item.append(button);
    return item;
  });
  input.closest(".files").querySelector("ul").replaceChildren(...chips);
}

async function post(address, body) {
  const options = { method: "POST", body, headers: { Accept: "application/json" } };
  const response = await fetch(address, options).catch(() => {
    throw new Error("The server did not answer. Try again.");
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  throw new Error(refusal?.error.message ?? `The server answered with status ${response.status}.`);
}

async function upload(file, user) {
  if (uploaded.get(file)?.user !== user) {
    const fields = new FormData();
    for (const [name, value] of Object.entries({ name: file.name, user, file })) fields.set(name, value);
    const response = await post("/upload/files", fields).catch((error) => {
      throw new Error(`${file.name}: ${error.message}`);
    });
    uploaded.set(file, { user, id: (await response.json()).id });
  }
  return uploaded.get(file).id;
}

async function fieldsOf(form, button) {
  const [fields, label] = [new FormData(form), [...button.childNodes]];
  try {
    for (const input of form.querySelectorAll("[data-upload]")) {
      const [files, ids] = [chosen.get(input) ?? [], []];
      for (const file of files) {
        button.textContent = `Uploading ${ids.length + 1} of ${files.length}…`;
        ids.push(await upload(file, fields.get("user") ?? ""));
      }
      fields.set(input.dataset.upload, ids.join(" "));
    }
  } finally {
    button.replaceChildren(...label);
  }
  return form.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields);
}

export async function send(form, button) {
  if (form.ariaBusy) return;
  const problem = form.querySelector(".problem");
  [form.ariaBusy, problem.textContent] = ["true", ""];
  try {
    if (form.matches(".asking > form") && hasJustShifted()) {
      throw new Error("The list has just moved. Check that this is the call you mean, and press again.");
    }
    const address = button.getAttribute("formaction") ?? form.getAttribute("action");
    const response = await post(address, await fieldsOf(form, button));
    if (!response.redirected) {
      form.querySelector("output").textContent = await response.text();
    } else if (new URL(response.url).pathname !== location.pathname) {
      return location.assign(response.url); // it stays busy until the page has gone
    } else {
      form.closest("dialog")?.close();
      form.reset();
      await refresh();
    }
  } catch (error) {
    problem.textContent = error.message;
  }
  form.ariaBusy = null;
}
