/** Groups of similar changes, each with what it was and what it is. Nothing is cut short. */

import { Fragment } from "preact";
import { useState } from "preact/hooks";
import type { ChangeGroup } from "../schema";
import type { Store } from "../store";
import { pick } from "./picks";
import { OwnOrigin, Source } from "./source";

interface ChangesProps {
  heads: [string, string];
  groups: ChangeGroup[];
  store: Store;
  dark: boolean;
}

const FIRST = 8;
const MORE = 50;

export function Changes({ heads, groups, store, dark }: ChangesProps) {
  const [shown, setShown] = useState(FIRST);
  const [open, setOpen] = useState(-1);
  const isOpen = (index: number) => index === open;
  function toggle(index: number, source: string | null, origin_id: string | null) {
    setOpen(isOpen(index) ? -1 : index);
    pick(store, { block: "changes", choice: { source, origin_id } });
  }
  return (
    <>
      <table class="ii-changes">
        <thead>
          <tr>
            <th scope="col">What changed, largest effect first</th>
            <th scope="col">{heads[0]}</th>
            <th scope="col">{heads[1]}</th>
          </tr>
        </thead>
        <tbody>
          {groups
            .slice(0, shown)
            .map(({ change, effect, a, b, place, source, origin_id }, index) => (
              <Fragment key={index}>
                <tr>
                  <th scope="row">
                    <p>
                      <strong>{change}</strong> {effect}
                    </p>
                    {place && (
                      <button
                        type="button"
                        class="ii-where"
                        aria-expanded={isOpen(index)}
                        onClick={() => toggle(index, source, origin_id)}
                      >
                        <code title={place}>{place}</code>
                      </button>
                    )}
                  </th>
                  <td>
                    {a.map((text, at) => (
                      <del key={at}>{text}</del>
                    ))}
                  </td>
                  <td>
                    {b.map((text, at) => (
                      <ins key={at}>{text}</ins>
                    ))}
                  </td>
                </tr>
                {isOpen(index) && (
                  <tr>
                    <td colSpan={3}>
                      <OwnOrigin.Provider value={{ source: source ?? "", origin_id }}>
                        <Source
                          block={{ kind: "source", id: "source" }}
                          store={store}
                          dark={dark}
                        />
                      </OwnOrigin.Provider>
                    </td>
                  </tr>
                )}
              </Fragment>
            ))}
        </tbody>
      </table>
      {groups.length > shown && (
        <button type="button" class="ii-button ii-rest" onClick={() => setShown(shown + MORE)}>
          Show {Math.min(MORE, groups.length - shown)} more
        </button>
      )}
    </>
  );
}
