// Turns what the user does into actions for Tab.perform. Gradio supplies element, trigger and watch.
const act = (...action) => trigger("act", { action });
const on = (type, selector, handle) =>
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(target, event);
  });

on("click", "[data-act]", (button) => act(...JSON.parse(button.dataset.act)));

// Maps
const CELL = "[data-step] .image > i";
on("click", CELL, (cell) => {
  const position = cell.dataset.index ?? [...cell.parentNode.children].indexOf(cell);
  act("toggle", Number(cell.closest("[data-step]").dataset.step), Number(position));
});
on("keydown", CELL, (cell, event) => {
  if (event.key !== " " && event.key !== "Enter") return;
  event.preventDefault();
  cell.click();
});
for (const type of ["pointerover", "pointerout", "focusin", "focusout"]) {
  on(type, ".listed [data-index]", (chip) => {
    const box = chip.closest(".enlarged").querySelector(`i[data-index="${chip.dataset.index}"]`);
    box.classList.toggle("pointed", type === "pointerover" || type === "focusin");
  });
}
on("click", "#rounds a[href^='#']", (link, event) => {
  event.preventDefault();
  const round = document.getElementById(link.hash.slice(1));
  round?.scrollIntoView({ behavior: "smooth", block: "nearest" });
  round?.animate([{ background: "#fdf6e5" }, {}], 1500);
});

// Programs
const run = (editor) => act("edit", Number(editor.closest("[data-line]").dataset.line), editor.value);
const markChanged = (editor) =>
  editor.parentNode.classList.toggle("changed", editor.value !== editor.dataset.own);
on("input", ".program textarea", markChanged);
on("click", ".program .run", (button) => run(button.previousElementSibling));
on("keydown", ".program textarea", (editor, event) => {
  if (event.isComposing) return;
  if (event.key === "Escape") {
    editor.value = editor.dataset.own;
    markChanged(editor);
    act("open"); // it is open already, so this only clears the error
  } else if (event.key === "Enter" && !event.shiftKey) {
    event.preventDefault();
    run(editor);
  }
});

// Pictures
async function send(file) {
  const { tab, mostBytes } = document.querySelector(".chooser").dataset;
  if (file.size > Number(mostBytes)) return act("too-large", file.name);
  document.body.classList.add("sending");
  const query = new URLSearchParams({ tab, name: file.name });
  await fetch(`picture?${query}`, { method: "POST", body: file }).catch(console.error);
  document.body.classList.remove("sending");
  act("upload");
}
on("change", ".chooser input", (input) => {
  if (input.files.length) send(input.files[0]);
  input.value = "";
});
on("paste", "html", (_, event) => {
  const { files, types } = event.clipboardData;
  // Text from a word processor comes with a picture of itself.
  if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
  event.preventDefault();
  send(files[0]);
});
for (const type of ["dragover", "dragleave", "drop"]) {
  on(type, "html", (_, event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    if (type === "drop" && event.dataTransfer.files.length) send(event.dataTransfer.files[0]);
  });
}

// After each change of the rounds
const lineBox = () => document.querySelector("#line textarea");
watch("value", () =>
  requestAnimationFrame(() => {
    element.querySelectorAll(".program textarea").forEach(markChanged);
    const round = element.querySelector("[data-entered]");
    if (!round) return;
    round.scrollIntoView({ behavior: "smooth", block: "nearest" });
    // The line leaves the box once it has run. What has been typed since then stays.
    const [box, text] = [lineBox(), round.dataset.entered];
    if (!box.value.startsWith(text)) return;
    box.value = box.value.slice(text.length).trimStart();
    box.dispatchEvent(new Event("input", { bubbles: true }));
  }),
);
if (matchMedia("(pointer: fine)").matches) {
  requestAnimationFrame(() => lineBox()?.focus());
}
