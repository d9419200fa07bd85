const [python, ir, kernel, stage, target] = ["python", "ir", "kernel", "stage", "target"].map((id) => document.getElementById(id));
let pinned = null;
let turn = 0; // which of the pinned line's places is in view

function light(line, scrolling) {
  for (const each of document.querySelectorAll(".code > .lit")) each.classList.remove("lit");
  for (const pane of [python, ir, kernel]) {
    const runs = [...pane.querySelectorAll(`[data-from~="${line}"]`)];
    for (const each of runs) each.classList.add("lit");
    const starts = runs.filter((each) => !each.previousElementSibling?.classList.contains("lit"));
    if (scrolling.includes(pane) && starts.length) {
      pane.scrollTop = starts[turn % starts.length].offsetTop - pane.clientHeight / 4;
    }
    const count = document.getElementById(`${pane.id}-count`);
    if (count) count.textContent = line === null ? "" : `in ${starts.length} place${starts.length === 1 ? "" : "s"}`;
  }
}

function show(pane, listing) {
  pane.replaceChildren(document.getElementById(`listing${listing}`).content.cloneNode(true));
  light(pinned, [pane]);
}

function showTarget() {
  const { stages, kernel: listing } = target.selectedOptions[0].dataset;
  const wanted = stage.selectedOptions[0]?.text ?? "optimise";
  stage.replaceChildren(...stages.split(" ").map((each) => new Option(...each.split(":"))));
  stage.value = ([...stage.options].find((each) => each.text === wanted) ?? stage.lastChild).value;
  show(ir, stage.value);
  show(kernel, listing);
}

function lineAt(event) {
  return event.target.closest("[data-from]")?.dataset.from.split(" ")[0] ?? null;
}

for (const pane of [python, ir, kernel]) {
  const others = [python, ir, kernel].filter((each) => each !== pane);
  const pin = (event) => {
    const line = lineAt(event);
    [turn, pinned] = [line === pinned ? turn + 1 : 0, line];
    for (const each of python.children) each.classList.toggle("pinned", each.dataset.from === line);
    light(line, others);
  };
  pane.addEventListener("mouseover", (event) => light(lineAt(event) ?? pinned, pinned === null && pane === python ? others : []));
  pane.addEventListener("mouseleave", () => light(pinned, []));
  pane.addEventListener("click", pin);
  pane.addEventListener("keydown", (event) => event.key === "Enter" && pin(event));
}
stage.addEventListener("change", () => show(ir, stage.value));
target.addEventListener("change", showTarget);
showTarget();
