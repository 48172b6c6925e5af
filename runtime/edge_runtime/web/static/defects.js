// Defects: their marks on the frame, and each beside its matches. It is joined to view.js, and uses its functions.

const MOST_NAMED = 6;  // More labels would hide the frame.

// Only the result's first defects have pictures, and each only of its first matches.
function drawDefects(section, { defects = [], more_defects: more = 0 }, cards) {
  const count = defects.length + more;
  section.hidden = !cards.length;
  write(section, ".count", count > 1 ? `(${count})` : "");
  write(section, ".beside", defects[0]?.similar ? "this one | most alike in the past" : "");
  const shown = cards.map((card, index) => ({ ...defects[index], ...card, number: index + 1 }));
  fill(section.querySelector("ol"), "defect", shown, (item, defect) => {
    set(item.querySelector("img"), "src", pictures.get(defect.picture));
    write(item, ".label", defectName(defect, defect.number, count));
    const score = defect.anomaly && `anomaly ${defect.anomaly.toFixed(2)}`;
    write(item, ".size", listed([`${defect.area.toLocaleString()} pixels`, score], "\n"));
    const matches = defect.matches.map((picture, index) => ({ ...defect.similar[index], picture }));
    fill(item.querySelector("ul"), "match", matches, drawMatch);
  });
}

function drawMatch(item, { picture, label, source, notes, alike = [] }) {
  const wanted = ([name]) => /^(cause|action)/i.test(name);  // Whatever is last may be cut off.
  const told = Object.entries(notes).sort((a, b) => wanted(b) - wanted(a)).map(([name, text]) => `${name}: ${text}`);
  const likeness = alike.join(", ");
  set(item.firstElementChild, "src", pictures.get(picture));
  set(item, "title", listed([source, ...told, likeness], "\n"));
  write(item, ".label", label);
  write(item, ".notes", told.join("\n"));
  write(item, ".alike", likeness);
}

const defectName = ({ label }, number, count) => listed([count > 1 && `${number}`, label ?? "defect"], " ");

function defectMarks({ defects = [] }) {
  const words = (defect, index) => index < MOST_NAMED && defectName(defect, index + 1, defects.length);
  return defects.map((defect, index) => ["defect", defect.box, words(defect, index), defect.outline]);
}

function drawHeat(article, { heat, size }, anomaly) {
  set(article.querySelector(".heat"), "viewBox", size ? `0 0 ${size[0]} ${size[1]}` : undefined);
  set(article.querySelector(".heat image"), "href", pictures.get(heat));
  write(article, ".anomaly", anomaly === undefined ? "" : `anomaly ${anomaly.toFixed(2)}`);
  article.querySelector(".anomaly").classList.toggle("over", anomaly > 1);
}

byId("heat-on").checked = localStorage.getItem("heat") !== "false";
byId("heat-on").addEventListener("change", ({ target }) => localStorage.setItem("heat", target.checked));
