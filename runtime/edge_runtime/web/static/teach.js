// The dialog in which an operator teaches a rejected frame. It is joined to view.js, and uses its functions.

const lesson = { frame: null, labels: [], good: [], version: null };

async function askTeacher(path, options) {
  const response = await fetch(path, { headers: credentials(), ...options }).catch(() => {
    throw new Error("The station does not answer.");
  });
  const said = await response.json();
  if (!response.ok) throw new Error(said.error);
  return said;
}

function lessonStep(step, note = "") {
  set(byId("teach"), "data-step", step);
  byId("teach-fields").disabled = step !== "choosing";
  byId("teach-close").disabled = step === "teaching";
  write(document, "#teach-note", note);
}

// A mistyped label would make a class, and a good one lets the frame's marks pass, so the button says which it is.
function nameTheButton() {
  const label = byId("teach-label").value.trim().replace(/\s+/g, " ").normalize();
  const known = lesson.good.includes(label) ? "Add as free of defects" : "Add to this class";
  write(document, "#teach-go", label && !lesson.labels.includes(label) ? "Make a new class" : known);
}

async function openLesson(frame, why) {
  Object.assign(lesson, { frame, version: null });
  set(byId("teach-picture"), "src", undefined);
  write(document, "#teach-why", why);
  write(document, "#teach-effect", "");
  byId("teach-label").value = "";
  nameTheButton();
  lessonStep("opening");
  byId("teach").showModal();
  try {
    const { picture, labels, good } = await askTeacher(`teach?frame=${frame}`);
    if (lesson.frame !== frame) return;
    Object.assign(lesson, { labels, good });
    set(byId("teach-picture"), "src", picture);
    byId("teach-labels").replaceChildren(...labels.map((label) => new Option("", label)));
    lessonStep("choosing");
    byId("teach-label").focus();
  } catch (error) {
    if (lesson.frame === frame) lessonStep("gone", error.message);
  }
}

async function teach(event) {
  event.preventDefault();
  const { frame } = lesson, body = JSON.stringify({ frame, label: byId("teach-label").value.trim() });
  lessonStep("teaching", "Teaching. Inspection goes on meanwhile.");
  try {
    const { version, effect } = await askTeacher("teach", { method: "POST", body });
    if (lesson.frame !== frame) return;
    lesson.version = version;
    write(document, "#teach-effect", effect.join("\n"));
    lessonStep("taught");
  } catch (error) {
    if (lesson.frame === frame) lessonStep("choosing", error.message);
  }
}

function drawLesson({ bundle, waiting, bundle_fault: fault }) {
  if (!lesson.version) return;
  const later = waiting === lesson.version ? "is loaded, and waits for the line" : "is being loaded";
  const running = bundle === lesson.version;
  write(document, "#teach-note", (!running && fault) || `Version ${lesson.version} ${running ? "is running" : later}.`);
  if (running) lesson.version = null;
}

// The list moves while a finger is down, so the frame is the one that was there when it came down.
let pressed = null;
byId("rejects").addEventListener("pointerdown", ({ target }) => (pressed = target.closest("li")?.reject));
byId("rejects").addEventListener("click", ({ target, detail }) => {
  const reject = (detail && pressed) || target.closest("li")?.reject;
  if (target.matches("button") && reject.frame) openLesson(reject.frame, reject.why);
});
byId("teach-label").addEventListener("input", nameTheButton);
byId("teach-form").addEventListener("submit", teach);
byId("teach-close").addEventListener("click", () => byId("teach").close());
