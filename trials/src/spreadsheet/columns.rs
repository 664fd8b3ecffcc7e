//! Which column holds what.

use std::str::FromStr;

use super::cells::plain;

const ROLES: [&str; 5] = ["task", "condition", "policy", "success", "layout"];
/// As a header in `--columns`, this says that no column has the role.
const NO_COLUMN: &str = "none";

/// One part of `--columns`, such as `policy=model` or `layout=seed+episode`.
#[derive(Clone, Debug)]
pub struct ColumnName {
    role: &'static str,
    header: String,
}

impl FromStr for ColumnName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (role, header) = text.split_once('=').unwrap_or_default();
        let role = ROLES.into_iter().find(|known| *known == plain(role));
        let role = role.ok_or_else(|| format!("write ROLE=HEADER, where the role is one of {}", ROLES.join(", ")))?;
        Ok(Self { role, header: header.into() })
    }
}

/// Where a row has each policy's score.
pub enum Scores {
    /// A row is one trial.
    Long { policy: usize, success: usize },
    /// A row is one trial of each policy, in the same layout.
    Wide(Vec<(String, usize)>),
}

pub struct Columns {
    /// The plain form of each header.
    pub names: Vec<String>,
    pub task: Option<usize>,
    pub condition: Option<usize>,
    /// Together, these name the layout.
    pub layout: Vec<usize>,
    pub scene: Option<usize>,
    pub scores: Scores,
    /// Headers that might pair the trials, if the user were to say so.
    pub layout_candidates: Vec<String>,
}

struct Header<'a> {
    typed: &'a [String],
    names: Vec<String>,
    asked: &'a [ColumnName],
}

impl Header<'_> {
    fn place(&self, header: &str) -> Result<Option<usize>, String> {
        let name = plain(header);
        let mut places = (0..self.names.len()).filter(|place| self.names[*place] == name);
        match (places.next(), places.next()) {
            (_, Some(_)) => Err(format!("two columns are called {name:.40}. Rename one")),
            (place, None) => Ok(place),
        }
    }

    fn asked_for(&self, role: &str) -> Option<&str> {
        self.asked.iter().rfind(|asked| asked.role == role).map(|asked| &*asked.header)
    }

    /// The columns that `--columns` gives the role, or else the one that is called so.
    fn places(&self, role: &str) -> Result<Vec<usize>, String> {
        let Some(header) = self.asked_for(role) else { return Ok(Vec::from_iter(self.place(role)?)) };
        if let Some(place) = self.place(header)? {
            return Ok(vec![place]);
        }
        let parts = header.split('+').filter(|_| plain(header) != NO_COLUMN);
        let missing = |part| format!("--columns names \"{part:.40}\", and the header has only {}", self.listed());
        parts.map(|part| self.place(part)?.ok_or_else(|| missing(part))).collect()
    }

    fn only(&self, role: &str) -> Result<Option<usize>, String> {
        match self.places(role)?[..] {
            [_, _, ..] => Err(format!("--columns gives {role} several columns. Name one")),
            ref places => Ok(places.first().copied()),
        }
    }

    /// To ignore a column that holds the role under another name would mix its trials up.
    fn refuse_lookalike(&self, role: &str, synonyms: &[&str]) -> Result<(), String> {
        let is_settled = self.asked_for(role).is_some() || self.place(role)?.is_some();
        let is_alike =
            |name: &&String| (name.contains(role) && !name.contains("success")) || synonyms.contains(&&***name);
        match self.names.iter().find(is_alike).filter(|_| !is_settled) {
            None => Ok(()),
            Some(name) => Err(format!(
                "a column is called {name:.40}. If it is the {role}, pass --columns \"{role}={name:.40}\"; if not, --columns {role}={NO_COLUMN}"
            )),
        }
    }

    fn listed(&self) -> String {
        let names = self.typed.iter().filter(|name| !name.is_empty()).take(20);
        Vec::from_iter(names.map(|name| format!("\"{name:.40}\""))).join(", ")
    }

    fn scores(&self) -> Result<Scores, String> {
        let mut successes = self.places("success")?;
        let policy = self.only("policy")?;
        if policy.is_none() && self.asked_for("success").is_none() {
            successes = (0..self.typed.len()).filter(|place| policy_in(&self.typed[*place]).is_some()).collect();
        }
        match (policy, &successes[..]) {
            (Some(policy), &[success]) => Ok(Scores::Long { policy, success }),
            (None, [_, _, ..]) => {
                let named = |place: &usize| {
                    let header = &self.typed[*place];
                    self.place(header).map(|_| (policy_in(header).unwrap_or(header).to_owned(), *place))
                };
                Ok(Scores::Wide(successes.iter().map(named).collect::<Result<_, _>>()?))
            }
            _ => Err(format!(
                "no row names the columns policy and success; the header seems to be {}. Say which they are with \
                 --columns policy=HEADER,success=HEADER. If each policy has a column, pass --columns success=HEADER+HEADER",
                self.listed()
            )),
        }
    }
}

/// The policy in a header such as `ours_success` or `Success (ours)`.
fn policy_in(header: &str) -> Option<&str> {
    const WORD: &str = "success";
    let start = header.split_at_checked(WORD.len());
    let end = header.len().checked_sub(WORD.len()).and_then(|at| header.split_at_checked(at));
    let sides = end.map(|(rest, word)| (word, rest)).into_iter().chain(start);
    let (_, rest) = sides.into_iter().find(|(word, _)| word.eq_ignore_ascii_case(WORD))?;
    let name = rest.trim_matches([' ', '_', '-', '.', ':', '/', '(', ')']);
    (!name.is_empty() && name.len() < rest.len()).then_some(name)
}

/// Why a row is not taken as the header.
pub enum NoHeader {
    /// It does not say where the scores are, so it may be a title.
    Unrecognized(String),
    Ambiguous(String),
}

impl Columns {
    pub fn find(typed: &[String], asked: &[ColumnName]) -> Result<Self, NoHeader> {
        let header = Header { typed, names: typed.iter().map(|name| plain(name)).collect(), asked };
        let scores = header.scores().map_err(NoHeader::Unrecognized)?;
        Self::complete(header, scores).map_err(NoHeader::Ambiguous)
    }

    fn complete(header: Header, scores: Scores) -> Result<Self, String> {
        header.refuse_lookalike("task", &["env", "environment"])?;
        header.refuse_lookalike("condition", &["perturbation", "shift", "split"])?;
        header.refuse_lookalike("layout", &[])?;
        let mut layout = header.places("layout")?;
        let is_layout_open = layout.is_empty() && header.asked_for("layout").is_none();
        let candidates = header.names.iter().filter(|name| ["seed", "episode", "scene", "trial"].contains(&&***name));
        // The rows of a wide sheet are layouts, so these name them.
        let is_wide = matches!(scores, Scores::Wide(_));
        if is_wide && is_layout_open {
            layout.extend(candidates.clone().filter_map(|name| header.names.iter().position(|own| own == name)));
        }
        Ok(Self {
            task: header.only("task")?,
            condition: header.only("condition")?,
            scene: header
                .names
                .iter()
                .position(|name| name == "scene")
                .filter(|_| header.asked_for("layout").is_none()),
            layout_candidates: candidates.filter(|_| is_layout_open && !is_wide).cloned().collect(),
            layout,
            scores,
            names: header.names,
        })
    }

    pub fn place(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|own| own == name)
    }

    /// Two columns that every sheet has, of which the first holds scores.
    pub fn scoring_places(&self) -> [usize; 2] {
        match &self.scores {
            Scores::Long { policy, success } => [*success, *policy],
            Scores::Wide(policies) => [policies[0].1, policies[1].1],
        }
    }
}
