// Adds a plot to each benchmark on the page of `bot baseline show`.

const sections = [...document.querySelectorAll(".trend")];
sections.forEach((section, index) => {
  const { ratios, commits } = data.histories[index];
  if (ratios.length > 1) section.append(historyPlot(ratios, commits));
});
find("#search").oninput = (event) => {
  const search = event.target.value.trim().toLowerCase();
  for (const section of sections) section.hidden = !section.querySelector("code").textContent.toLowerCase().includes(search);
};
