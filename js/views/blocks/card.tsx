/** A question, its answer, and the controls that get the answer. */

import type { Props } from "../context";
import type { CardBlock } from "../schema";
import { Cancel } from "../tasks";
import { Input } from "./controls";

export function Card({ block, store }: Props<CardBlock>) {
  const task = store.live ? store.doc.tasks.find(({ key }) => key === block.task) : undefined;
  return (
    <div class="ii-card" data-trend={block.trend}>
      <h3>{block.question}</h3>
      <p class="ii-answer">{block.answer}</p>
      {block.bars.length > 0 && (
        <div class="ii-card-bars">
          {block.bars.map(({ label, text, share, colour }) => [
            <span key={label}>{label}</span>,
            <i key={`${label}-`} style={{ width: `${100 * share}%`, background: colour }} />,
            <span key={`${label}:`}>{text}</span>,
          ])}
        </div>
      )}
      <p class="ii-muted">{block.text}</p>
      <div class="ii-card-controls" data-fresh={block.trend === "unknown"}>
        {task ? (
          <>
            <Cancel store={store} task={task} />
            <span class="ii-muted ii-clip">{task.activity || task.label}…</span>
          </>
        ) : (
          store.live &&
          block.controls.map((control) => (
            <span class="ii-control" key={control.edit}>
              {control.type !== "button" && <span class="ii-muted">{control.label}</span>}
              <Input control={control} store={store} />
            </span>
          ))
        )}
      </div>
    </div>
  );
}
