//! A risk level and its reasons. The level never decreases.

#[derive(Clone, Copy, Default, Eq, Ord, PartialEq, PartialOrd)]
pub enum Level {
    #[default]
    Low,
    Medium,
    High,
}

impl Level {
    pub const ALL: [Self; 3] = [Self::Low, Self::Medium, Self::High];

    pub fn tag(self) -> &'static str {
        match self {
            Self::Low => "risk:low",
            Self::Medium => "risk:medium",
            Self::High => "risk:high",
        }
    }
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Reason {
    Executes,
    Deletes,
    Pays,
    Sends,
    Writes,
}

impl Reason {
    const ALL: [Self; 5] = [Self::Executes, Self::Deletes, Self::Pays, Self::Sends, Self::Writes];

    fn tag(self) -> &'static str {
        match self {
            Self::Executes => "risk:executes",
            Self::Deletes => "risk:deletes",
            Self::Pays => "risk:pays",
            Self::Sends => "risk:sends",
            Self::Writes => "risk:writes",
        }
    }

    fn level(self) -> Level {
        match self {
            Self::Executes | Self::Deletes | Self::Pays => Level::High,
            Self::Sends | Self::Writes => Level::Medium,
        }
    }

    fn to_bit_mask(self) -> u8 {
        1 << self as u8
    }
}

#[derive(Clone, Copy, Default)]
pub struct Risk {
    level: Level,
    reasons: u8,
}

impl Risk {
    pub fn raise_level(&mut self, level: Level) {
        self.level = self.level.max(level);
    }

    pub fn add_reason(&mut self, reason: Reason) {
        self.merge(Self { level: reason.level(), reasons: reason.to_bit_mask() });
    }

    pub fn merge(&mut self, other: Self) {
        self.raise_level(other.level);
        self.reasons |= other.reasons;
    }

    pub fn is_low(self) -> bool {
        self.level == Level::Low
    }

    pub fn has_reason(self) -> bool {
        self.reasons != 0
    }

    pub fn tags(self) -> impl Iterator<Item = &'static str> {
        let reasons =
            Reason::ALL.into_iter().filter(move |reason| self.reasons & reason.to_bit_mask() != 0);
        [self.level.tag()].into_iter().chain(reasons.map(Reason::tag))
    }
}
