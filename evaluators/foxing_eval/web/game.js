const buttons = [...document.querySelectorAll("#crops button")];
const [verdict, score, next] = ["verdict", "score", "next"].map((id) => document.getElementById(id));
let round;

async function postJson(route, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(route, { method: "POST", headers, body: JSON.stringify(body) });
  const result = await response.json();
  if (!response.ok) throw new Error(result.error);
  score.value = result.score.says;
  return result;
}

function showNextButton(message) {
  verdict.value = message;
  next.hidden = false;
  next.focus();
}

async function startRound() {
  next.hidden = true;
  verdict.value = "";
  ({ round } = await postJson("round", {}));
  const images = buttons.map((button, position) => {
    button.className = "";
    button.firstChild.src = `crop?round=${round}&position=${position}`;
    return button.firstChild.decode();
  });
  await Promise.all(images);
  for (const button of buttons) button.disabled = false;
}

async function submitAnswer(position) {
  for (const button of buttons) button.disabled = true;
  const { synthetic } = await postJson("answer", { round, position });
  buttons[position].className = "chosen";
  buttons[synthetic].className = "synthetic";
  showNextButton(position === synthetic ? "Right." : `No: it was ${synthetic + 1}.`);
}

const showError = (error) => showNextButton(`The request failed: ${error.message}`);
buttons.forEach((button, position) => button.addEventListener("click", () => submitAnswer(position).catch(showError)));
next.addEventListener("click", () => startRound().catch(showError));
addEventListener("keydown", (event) => buttons[Number(event.key) - 1]?.click());
startRound().catch(showError);
